#pragma once

#include <windows.h>

#include <memory>
#include <string>

namespace ndg::core::os {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Returns null for the value with which CreateFile fails.
inline Handle owned(HANDLE handle) { return Handle(handle != INVALID_HANDLE_VALUE ? handle : nullptr); }

inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// Returns the system's text for a code of GetLastError.
std::string describe(DWORD error);

}  // namespace ndg::core::os
