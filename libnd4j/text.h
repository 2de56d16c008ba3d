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

// In the pattern, * stands for any run of bytes, and every other byte for itself.
bool matches_wildcards(std::string_view text, std::string_view pattern);

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace ndg::core
