#include "libnd4j/platform/shared_library.h"

#include <fmt/format.h>

#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/system.h"
#include "libnd4j/platform/windows/win32.h"

namespace ndg::core {
namespace {

thread_local DWORD last_code = 0;

// The engine's threads run its code until the process ends, so the library must never be unloaded.
[[gnu::constructor]] HMODULE pinned_engine() {
  HMODULE engine = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&engine_folder), &engine);
  return engine;
}

// A library's own folder is searched for those that it needs, and the working directory is not. A damaged file would
// otherwise put up a dialog box.
HMODULE load(const Path& path) {
  const bool is_bare = path.parent_path().empty();
  const std::filesystem::path name = is_bare ? path.standard() : os::name_of(absolute_path(path).lexically_normal());
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  const HMODULE library = LoadLibraryExW(
      name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (is_bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR));
  last_code = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  return library;
}

}  // namespace

SharedLibrary::SharedLibrary(const Path& path) : handle_(load(path)) {}

void* SharedLibrary::find(const char* symbol) const {
  if (!is_loaded()) return nullptr;
  void* const found = reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
  last_code = GetLastError();
  return found;
}

std::string SharedLibrary::last_error() {
  return last_code == ERROR_MOD_NOT_FOUND ? "the library, or one that it needs, was not found"
                                          : os::describe(last_code);
}

std::string library_file_name(std::string_view name, std::optional<int> major_version) {
  return major_version ? fmt::format("{}64_{}.dll", name, *major_version) : fmt::format("{}.dll", name);
}

bool can_load_library(const std::string& file_name) { return load(file_name) != nullptr; }

Path engine_folder() {
  constexpr DWORD kMaxPath = 1 << 15;
  os::Text name(kMaxPath, L'\0');
  name.resize(GetModuleFileNameW(pinned_engine(), name.data(), kMaxPath));
  return Path(std::filesystem::path(name)).parent_path();
}

}  // namespace ndg::core
