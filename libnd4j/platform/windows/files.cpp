#include "libnd4j/platform/files.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cerrno>

#include "libnd4j/platform/system.h"
#include "libnd4j/platform/windows/win32.h"

namespace ndg::core {
namespace {

HANDLE handle_of(const File& file) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file.get())));  // NOLINT(performance-no-int-to-ptr)
}

void set_errno(DWORD error) {
  errno = error == ERROR_SHARING_VIOLATION
              ? EBUSY
              : std::system_category().default_error_condition(static_cast<int>(error)).value();
}

}  // namespace

// Windows takes a long path only behind a prefix, and then leaves its dots and slashes as they are.
std::filesystem::path os::name_of(const Path& path) {
  constexpr size_t kMaxPlainFolder = MAX_PATH - 12;
  const wchar_t* given = path.standard().c_str();
  Text full(GetFullPathNameW(given, 0, nullptr, nullptr), L'\0');
  if (full.size() <= kMaxPlainFolder) return path.standard();
  full.resize(GetFullPathNameW(given, full.size(), full.data(), nullptr));
  if (full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

// fopen would stop anyone from replacing the file while it is open.
std::FILE* os::open_for_reading(const Path& path) {
  const std::filesystem::path name = name_of(path);
  Handle handle = owned(CreateFileW(name.c_str(), GENERIC_READ, kShareAll, nullptr, OPEN_EXISTING, 0, nullptr));
  if (!handle) {
    set_errno(GetLastError());
    if (std::error_code ignored; is_directory(name, ignored)) errno = EISDIR;
    return nullptr;
  }
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(handle.get()), _O_RDONLY | _O_NOINHERIT);
  if (descriptor < 0) return nullptr;
  std::ignore = handle.release();
  std::FILE* file = _fdopen(descriptor, "rb");
  if (file == nullptr) _close(descriptor);
  return file;
}

std::optional<OpenFile::Version> OpenFile::query_version() const {
  LARGE_INTEGER size{};
  FILETIME written{};
  if (GetFileSizeEx(handle_of(file_), &size) != 0 && GetFileTime(handle_of(file_), nullptr, nullptr, &written) != 0)
    return Version{size.QuadPart, written.dwHighDateTime, written.dwLowDateTime};
  set_errno(GetLastError());
  return std::nullopt;
}

int64_t OpenFile::read_some(int64_t offset, std::span<std::byte> destination) const {
  OVERLAPPED at{};
  at.Offset = static_cast<DWORD>(offset);
  at.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  const DWORD wanted = std::min<size_t>(destination.size(), kMaxBytesAtOnce);
  if (ReadFile(handle_of(file_), destination.data(), wanted, &count, &at) != 0 || GetLastError() == ERROR_HANDLE_EOF)
    return count;
  set_errno(GetLastError());
  return -1;
}

// Windows has no such request for a file that is not mapped.
void OpenFile::read_ahead(int64_t /*offset*/, int64_t /*bytes*/) const {}

}  // namespace ndg::core
