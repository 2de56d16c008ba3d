#include "libnd4j/platform/path.h"

#include <algorithm>

#include "libnd4j/platform/system.h"

namespace ndg::core {

Path::Path(std::string_view text) : standard_(os::from_utf8(text)) {}

std::string Path::string() const { return os::to_utf8(standard_.native()); }

bool Path::is_within(const Path& folder) const {
  const std::filesystem::path& start = folder.standard_;
  return std::mismatch(start.begin(), start.end(), standard_.begin(), standard_.end()).first == start.end();
}

}  // namespace ndg::core
