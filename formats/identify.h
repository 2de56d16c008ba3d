#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ndg::core {

// Names the kind of a file that was given by mistake, for an error: "a gzip file; unpack it first". It returns nothing
// if the file bears no known mark, as a SameDiff graph does not.
std::optional<std::string> identify(std::string_view bytes);
// Says whether it is text in any encoding, and not a known file that only looks so.
bool is_text(std::string_view bytes);

}  // namespace ndg::core
