#include "libnd4j/platform/replacement.h"

#include <algorithm>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/platform/files.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/scratch_name.h"
#include "libnd4j/platform/windows/win32.h"

namespace ndg::core {
namespace {

// Returns the file's access control list as a security descriptor, or nothing if there is no such file.
std::vector<std::byte> permissions_of(const wchar_t* name) {
  DWORD bytes = 0;
  GetFileSecurityW(name, DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<std::byte> descriptor(bytes);
  if (GetFileSecurityW(name, DACL_SECURITY_INFORMATION, descriptor.data(), bytes, &bytes) == 0) descriptor.clear();
  return descriptor;
}

}  // namespace

class Replacement::Writer {
 public:
  Writer(const Path& path, std::span<const std::string_view> pieces)
      : path_(path), target_(behind_links(path)), name_(os::name_of(target_)), partial_(target_) {
    // A rename would pass over the old file's permissions, so they are tried by opening it.
    const os::Handle old =
        os::owned(CreateFileW(name_.c_str(), GENERIC_WRITE, os::kShareAll, nullptr, OPEN_EXISTING, 0, nullptr));
    check(old || GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_SHARING_VIOLATION);
    is_stream_ = old && GetFileType(old.get()) != FILE_TYPE_DISK;
    if (is_stream_) {
      write_to(old, pieces);
      return;
    }
    // The new contents must never be open to more people than the old ones are.
    std::vector<std::byte> permissions = permissions_of(name_.c_str());
    SECURITY_ATTRIBUTES security{sizeof security, permissions.empty() ? nullptr : permissions.data(), FALSE};
    const os::Handle file =
        os::owned(CreateFileW(partial_.c_str(), GENERIC_WRITE, 0, &security, CREATE_NEW, 0, nullptr));
    check(file != nullptr);
    write_to(file, pieces);
    check(FlushFileBuffers(file.get()) != 0);
  }

  // Virus scanners and indexers hold a file for a moment after it is written, so a refusal is tried again.
  void commit() {
    constexpr int kMaxTries = 20;
    constexpr DWORD kPauseMilliseconds = 50;
    for (int tries = 1; !is_stream_; ++tries, Sleep(kPauseMilliseconds)) {
      const DWORD error = try_to_replace();
      if (error == ERROR_SUCCESS) return;
      if (tries == kMaxTries) fail_with(error);
    }
  }

 private:
  // Nothing can be renamed over an open file. ReplaceFile moves the old one aside first, which its readers survive.
  DWORD try_to_replace() {
    if (MoveFileExW(partial_.c_str(), name_.c_str(), 0) != 0) return ERROR_SUCCESS;
    os::ScratchName aside(target_);
    if (ReplaceFileW(name_.c_str(), partial_.c_str(), aside.c_str(), REPLACEFILE_IGNORE_MERGE_ERRORS, nullptr,
                     nullptr) != 0)
      return ERROR_SUCCESS;
    const DWORD error = GetLastError();
    if (GetFileAttributesW(aside.c_str()) != INVALID_FILE_ATTRIBUTES &&
        MoveFileExW(aside.c_str(), name_.c_str(), 0) == 0) {
      fail(Status::BadFile, "cannot write {}: {}; its old contents are in {}", path_.string(), os::describe(error),
           aside.keep().string());
    }
    return error;
  }

  void write_to(const os::Handle& file, std::span<const std::string_view> pieces) const {
    for (std::string_view piece : pieces) {
      for (DWORD written = 0; !piece.empty(); piece.remove_prefix(written)) {
        const DWORD wanted = std::min<size_t>(piece.size(), kMaxBytesAtOnce);
        check(WriteFile(file.get(), piece.data(), wanted, &written, nullptr) != 0);
      }
    }
  }

  void check(bool succeeded) const {
    if (!succeeded) fail_with(GetLastError());
  }

  [[noreturn]] void fail_with(DWORD error) const {
    fail(Status::BadFile, "cannot write {}: {}", path_.string(),
         is_folder(target_)                 ? "Is a directory"
         : error == ERROR_PATH_NOT_FOUND    ? "No such file or directory"
         : error == ERROR_SHARING_VIOLATION ? "it is open in a program that does not let it be replaced"
                                            : os::describe(error));
  }

  Path path_;
  Path target_;
  std::filesystem::path name_;
  os::ScratchName partial_;
  bool is_stream_ = false;
};

Replacement::Replacement(const Path& path, std::span<const std::string_view> pieces)
    : writer_(std::make_unique<Writer>(path, pieces)) {}

Replacement::~Replacement() = default;

void Replacement::commit() { writer_->commit(); }

}  // namespace ndg::core
