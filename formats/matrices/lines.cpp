#include "formats/matrices/lines.h"

#include <algorithm>

namespace ndg::core {

std::vector<Line> lines_of(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    fail(Status::BadFile, "line 1: expected UTF-8, got UTF-16; save the file as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<Line> lines;
  while (!text.empty()) {
    const size_t end =
        std::ranges::find_if(text, [](char each) { return each == '\n' || each == '\r'; }) - text.begin();
    lines.push_back({std::ssize(lines) + 1, text.substr(0, end)});
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  }
  return lines;
}

}  // namespace ndg::core
