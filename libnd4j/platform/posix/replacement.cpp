#include "libnd4j/platform/replacement.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "libnd4j/error.h"
#include "libnd4j/platform/files.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/posix/posix.h"
#include "libnd4j/platform/scratch_name.h"

namespace ndg::core {
namespace {

// Returns whether the new file can now pass for the old one, which it cannot if the old one has other hard links.
bool make_alike(int old_file, int new_file) {
  struct stat old{};
  struct stat now{};
  if (fstat(old_file, &old) != 0 || fstat(new_file, &now) != 0) return false;
  const bool has_owner =
      (now.st_uid == old.st_uid && now.st_gid == old.st_gid) || fchown(new_file, old.st_uid, old.st_gid) == 0;
  const bool has_attributes = os::copy_extended_attributes(old_file, new_file);
  const bool has_mode = fchmod(new_file, old.st_mode & ALLPERMS) == 0;
  return has_owner && has_attributes && has_mode && old.st_nlink <= 1;
}

}  // namespace

class Replacement::Writer {
 public:
  Writer(const Path& path, std::span<const std::string_view> pieces);

  void commit();

 private:
  void check(bool succeeded) const;
  File open(const char* name, int flags, unsigned mode = 0) const;
  void write_to(const File& file) const;
  void overwrite_old();

  Path path_;
  std::filesystem::path target_;
  std::span<const std::string_view> pieces_;
  os::ScratchName partial_;
  File old_;
  bool is_stream_ = false;
  bool can_rename_ = true;
};

Replacement::Writer::Writer(const Path& path, std::span<const std::string_view> pieces)
    : path_(path), target_(behind_links(path).standard()), pieces_(pieces), partial_(Path(target_)) {
  std::error_code is_absent;
  is_stream_ = is_other(path.standard(), is_absent);
  if (is_stream_) {
    write_to(open(path.standard().c_str(), 0));
    return;
  }
  // A rename would pass over the old file's permissions, so they are tried by opening it.
  if (exists(symlink_status(target_, is_absent))) old_ = open(target_.c_str(), 0);
  const File file = open(partial_.c_str(), O_CREAT | O_EXCL, old_ ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  write_to(file);
  can_rename_ = !old_ || make_alike(fileno(old_.get()), fileno(file.get()));
  check(fsync(fileno(file.get())) == 0);
}

void Replacement::Writer::commit() {
  if (is_stream_ || (can_rename_ && std::rename(partial_.c_str(), target_.c_str()) == 0)) return;
  check(old_ != nullptr);
  overwrite_old();
}

// Hard links, and an owner that this process cannot give, belong to the old file itself, so it must be written over.
// Room is reserved first, and meanwhile the new file stands in under its name, so that the name never holds a part.
void Replacement::Writer::overwrite_old() {
  const int old = fileno(old_.get());
  off_t size = 0;
  for (const std::string_view piece : pieces_) size += std::ssize(piece);
  flock(old, LOCK_EX);
  check(os::reserve_space(old, size) || (errno != ENOSPC && errno != EDQUOT));

  const os::ScratchName aside{Path(target_)};
  const bool stands_in =
      link(target_.c_str(), aside.c_str()) == 0 && std::rename(partial_.c_str(), target_.c_str()) == 0;
  write_to(old_);
  check(ftruncate(old, size) == 0 && fsync(old) == 0);
  check(!stands_in || std::rename(aside.c_str(), target_.c_str()) == 0);
}

void Replacement::Writer::check(bool succeeded) const {
  if (!succeeded) fail(Status::BadFile, "cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

File Replacement::Writer::open(const char* name, int flags, unsigned mode) const {
  const int descriptor = ::open(name, O_WRONLY | O_CLOEXEC | flags, mode);
  check(descriptor >= 0);
  File file(fdopen(descriptor, "wb"));
  if (!file) close(descriptor);
  check(file != nullptr);
  return file;
}

void Replacement::Writer::write_to(const File& file) const {
  for (const std::string_view piece : pieces_)
    check(piece.empty() || std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size());
  check(std::fflush(file.get()) == 0);
}

Replacement::Replacement(const Path& path, std::span<const std::string_view> pieces)
    : writer_(std::make_unique<Writer>(path, pieces)) {}

Replacement::~Replacement() = default;

void Replacement::commit() { writer_->commit(); }

}  // namespace ndg::core
