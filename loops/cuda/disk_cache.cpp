#include "loops/cuda/disk_cache.h"

#include "libnd4j/error.h"
#include "libnd4j/platform/environment.h"
#include "libnd4j/platform/files.h"
#include "libnd4j/platform/paths.h"

namespace ndg::core::cuda {
namespace {

// An entry holds its key, a digest of its contents, and the contents.
std::optional<std::string> read_entry(const Path& path, const std::string& key) try {
  const std::string entry = read_file(path);
  const size_t start = key.size() + digest("").size();
  if (entry.size() <= start) return std::nullopt;
  std::string contents = entry.substr(start);
  return entry.starts_with(key + digest(contents)) ? std::optional(std::move(contents)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

void write_entry(const Path& path, const std::string& key, const std::string& contents) try {
  create_parent_folders(path);
  write_file(path, std::array<std::string_view, 3>{key, digest(contents), contents});
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): it will be made again.
}

}  // namespace

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>()(bytes)); }

std::optional<Path> cache_folder() {
  if (const auto chosen = environment_variable("NDGRAPH_KERNEL_CACHE"))
    return chosen->empty() ? std::nullopt : std::optional<Path>(*chosen);
  if (const auto caches = environment_variable("XDG_CACHE_HOME")) return Path(*caches) / "ndgraph/kernels";
  if (const auto home = environment_variable("HOME")) return Path(*home) / ".cache/ndgraph/kernels";
  return std::nullopt;
}

std::string cached_on_disk(const std::string& key, const char* extension, const std::function<std::string()>& make) {
  const std::optional<Path> folder = cache_folder();
  if (!folder) return make();
  const Path path = *folder / (digest(key) + extension);
  if (std::optional<std::string> kept = read_entry(path, key)) return *std::move(kept);
  std::string contents = make();
  write_entry(path, key, contents);
  return contents;
}

}  // namespace ndg::core::cuda
