#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "libnd4j/platform/files.h"

namespace ndg::core {

// Follows the symbolic links at `path`, and returns their target, which need not exist.
std::filesystem::path behind_links(std::filesystem::path path);

// A Replacement writes a file atomically: the new contents are written whole beside the file, and replace it only at
// commit(). The file keeps its mode, owner, extended attributes and links. A pipe or a device is written to at once.
class Replacement {
 public:
  // The pieces must outlive this object.
  Replacement(const std::filesystem::path& path, std::span<const std::string_view> pieces);

  void commit();

 private:
  using File = std::unique_ptr<std::FILE, CloseFile>;

  // A Scratch is a temporary name beside the target. Its destructor removes any file that still has the name.
  struct Scratch {
    explicit Scratch(const std::filesystem::path& target);
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    std::string name;
  };

  void check(bool succeeded) const;
  File open(const char* name, int flags, unsigned mode = 0) const;
  void write_to(const File& file) const;
  void overwrite_old();

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::span<const std::string_view> pieces_;
  Scratch partial_;
  File old_;
  bool is_stream_ = false;
  bool can_rename_ = true;
};

}  // namespace ndg::core
