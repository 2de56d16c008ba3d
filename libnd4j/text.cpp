#include "libnd4j/text.h"

namespace ndg::core {

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + separator.size()))
    pieces.push_back(text.substr(0, end));
  pieces.push_back(text);
  return pieces;
}

bool matches_wildcards(std::string_view text, std::string_view pattern) {
  const std::vector<std::string_view> pieces = split(pattern, "*");
  if (pieces.size() == 1) return text == pattern;
  if (!text.starts_with(pieces.front())) return false;
  text.remove_prefix(pieces.front().size());
  for (size_t i = 1; i + 1 < pieces.size(); ++i) {
    const size_t start = text.find(pieces[i]);
    if (start == std::string_view::npos) return false;
    text.remove_prefix(start + pieces[i].size());
  }
  return text.ends_with(pieces.back());
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

}  // namespace ndg::core
