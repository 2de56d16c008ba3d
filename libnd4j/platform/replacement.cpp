#include "libnd4j/platform/replacement.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "libnd4j/error.h"
#include "libnd4j/text.h"

namespace ndg::core {
namespace {

// Calls read(buffer, size) once for the size and again for the bytes, as the calls for extended attributes require.
template <typename Read>
std::string read_sized(const Read& read) {
  std::string bytes(std::max<ssize_t>(read(nullptr, 0), 0), '\0');
  bytes.resize(std::clamp<ssize_t>(read(bytes.data(), bytes.size()), 0, std::ssize(bytes)));
  return bytes;
}

// Access control lists are extended attributes too, and a new file may have inherited one from its folder.
bool copy_extended_attributes(int from, int to) {
  fremovexattr(to, "system.posix_acl_access");
  const std::string names = read_sized([&](char* buffer, size_t size) { return flistxattr(from, buffer, size); });
  return std::ranges::all_of(split(names, {"\0", 1}), [&](std::string_view listed) {
    const std::string name(listed);
    if (name.empty()) return true;
    const std::string value =
        read_sized([&](char* buffer, size_t size) { return fgetxattr(from, name.c_str(), buffer, size); });
    return fsetxattr(to, name.c_str(), value.data(), value.size(), 0) == 0;
  });
}

// Returns whether the new file can now pass for the old one, which it cannot if the old one has other hard links.
bool make_alike(int old_file, int new_file) {
  struct stat old{};
  struct stat now{};
  if (fstat(old_file, &old) != 0 || fstat(new_file, &now) != 0) return false;
  const bool has_owner =
      (now.st_uid == old.st_uid && now.st_gid == old.st_gid) || fchown(new_file, old.st_uid, old.st_gid) == 0;
  const bool has_attributes = copy_extended_attributes(old_file, new_file);
  const bool has_mode = fchmod(new_file, old.st_mode & ALLPERMS) == 0;
  return has_owner && has_attributes && has_mode && old.st_nlink <= 1;
}

}  // namespace

std::filesystem::path behind_links(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code is_no_link;
  for (int followed = 0; followed < kMaxLinks; ++followed) {
    const std::filesystem::path next = read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

Replacement::Scratch::Scratch(const std::filesystem::path& target)
    : name(fmt::format("{}.{:08x}.partial", target.string(), std::random_device()())) {}

Replacement::Scratch::~Scratch() { unlink(name.c_str()); }

Replacement::Replacement(const std::filesystem::path& path, std::span<const std::string_view> pieces)
    : path_(path), target_(behind_links(path)), pieces_(pieces), partial_(target_) {
  std::error_code is_absent;
  is_stream_ = is_other(path, is_absent);
  if (is_stream_) {
    write_to(open(path.c_str(), 0));
    return;
  }
  // A rename would pass over the old file's permissions, so they are tried by opening it.
  if (exists(symlink_status(target_, is_absent))) old_ = open(target_.c_str(), 0);
  const File file = open(partial_.name.c_str(), O_CREAT | O_EXCL, old_ ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  write_to(file);
  can_rename_ = !old_ || make_alike(fileno(old_.get()), fileno(file.get()));
  check(fsync(fileno(file.get())) == 0);
}

void Replacement::commit() {
  if (is_stream_ || (can_rename_ && std::rename(partial_.name.c_str(), target_.c_str()) == 0)) return;
  check(old_ != nullptr);
  overwrite_old();
}

// Hard links, and an owner that this process cannot give, belong to the old file itself, so it must be written over.
// Room is reserved first, and meanwhile the new file stands in under its name, so that the name never holds a part.
void Replacement::overwrite_old() {
  const int old = fileno(old_.get());
  off_t size = 0;
  for (const std::string_view piece : pieces_) size += std::ssize(piece);
  flock(old, LOCK_EX);
  check(fallocate(old, FALLOC_FL_KEEP_SIZE, 0, size) == 0 || (errno != ENOSPC && errno != EDQUOT));

  const Scratch aside(target_);
  const bool stands_in =
      link(target_.c_str(), aside.name.c_str()) == 0 && std::rename(partial_.name.c_str(), target_.c_str()) == 0;
  write_to(old_);
  check(ftruncate(old, size) == 0 && fsync(old) == 0);
  check(!stands_in || std::rename(aside.name.c_str(), target_.c_str()) == 0);
}

void Replacement::check(bool succeeded) const {
  if (!succeeded) fail(Status::BadFile, "cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

Replacement::File Replacement::open(const char* name, int flags, unsigned mode) const {
  const int descriptor = ::open(name, O_WRONLY | O_CLOEXEC | flags, mode);
  check(descriptor >= 0);
  File file(fdopen(descriptor, "wb"));
  if (!file) close(descriptor);
  check(file != nullptr);
  return file;
}

void Replacement::write_to(const File& file) const {
  for (const std::string_view piece : pieces_)
    check(piece.empty() || std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size());
  check(std::fflush(file.get()) == 0);
}

}  // namespace ndg::core
