#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace ndg::core {

// Empty pieces are kept, so the result has at least one piece.
std::vector<std::string_view> split(std::string_view text, std::string_view separator);
// Changes only ASCII letters, whatever the host's locale.
std::string lower_case(std::string text);

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace ndg::core
