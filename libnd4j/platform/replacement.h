#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "libnd4j/platform/path.h"

namespace ndg::core {

// A Replacement writes a file atomically: the new contents are written whole beside the file, and replace it only at
// commit(). The file keeps its permissions, owner, extended attributes and links, though on Windows not its hard links.
// A pipe or a device is written to at once.
class Replacement {
 public:
  // The pieces must outlive this object.
  Replacement(const Path& path, std::span<const std::string_view> pieces);
  ~Replacement();
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  void commit();

 private:
  class Writer;

  std::unique_ptr<Writer> writer_;
};

}  // namespace ndg::core
