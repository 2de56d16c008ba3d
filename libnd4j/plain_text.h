// These split text into words, and read and write numbers whatever the host's locale.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/text.h"

namespace ndg::core {

std::vector<std::string_view> words_of(std::string_view text);
std::string_view trimmed(std::string_view text);
// Escapes a user's text and cuts it short, for an error message.
std::string excerpt(std::string_view text);

// These return nothing unless the whole text, bar spaces around it, is a number. NaN and Infinity are numbers, and one
// too small for float64 is 0.
std::optional<double> parse_number(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<uint64_t> parse_unsigned(std::string_view text);
// Returns the shortest text that reads back the same, in Java's style: 8.0, 1.8E-8, NaN, -Infinity.
std::string java_number(double number);

}  // namespace ndg::core
