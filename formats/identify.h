#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ndg::core {

// What a file that was given in the wrong place is, for the error: "a gzip file; unpack it first". Nothing if it bears
// no known mark, as a SameDiff graph does not.
std::optional<std::string> identify(std::string_view bytes);
// Text in any encoding, and not a known file that only looks so.
bool is_text(std::string_view bytes);

}  // namespace ndg::core
