// Lines and numbers, as SystemML's plans and its matrix files hold them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/text.h"

namespace ndg::core {

struct Line {
  int64_t number;  // From 1.
  std::string_view text;
};

// Without a byte order mark and the line endings, which may be any system's. It fails for UTF-16.
std::vector<Line> lines_of(std::string_view text);
std::vector<std::string_view> words_of(std::string_view text);
std::string_view trimmed(std::string_view text);
// A user's text, escaped and cut short, for an error.
std::string excerpt(std::string_view text);

// Nothing unless the whole of it is one, bar spaces around it. NaN and Infinity are numbers, and one too small for
// float64 is 0.
std::optional<double> parse_number(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<uint64_t> parse_unsigned(std::string_view text);
// The shortest text that reads back the same, in Java's style: 8.0, 1.8E-8, NaN, -Infinity.
std::string java_number(double number);

template <typename... Args>
[[noreturn]] void fail_at(const Line& line, fmt::format_string<Args...> format, Args&&... args) {
  fail(Status::BadFile, "line {}: {}", line.number, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ndg::core
