// SystemML's plans and its matrix files are read line by line, and their errors name the line.
#pragma once

#include "libnd4j/plain_text.h"

namespace ndg::core {

struct Line {
  int64_t number;  // The first line is 1.
  std::string_view text;
};

// Drops a byte order mark and the line endings, which may be any system's. UTF-16 is an error.
std::vector<Line> lines_of(std::string_view text);

template <typename... Args>
[[noreturn]] void fail_at(const Line& line, fmt::format_string<Args...> format, Args&&... args) {
  fail(Status::BadFile, "line {}: {}", line.number, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ndg::core
