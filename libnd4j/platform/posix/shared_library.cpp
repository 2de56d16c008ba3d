#include "libnd4j/platform/shared_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "libnd4j/platform/paths.h"

namespace ndg::core {

namespace {

const Path& engine_path() {
  static const auto* const path = [] {
    Dl_info self;
    dladdr(reinterpret_cast<void*>(&engine_folder), &self);
    return new Path(absolute_path(self.dli_fname));
  }();
  return *path;
}

// The loader may know only a relative path, which would lose its meaning when the host changes directory.
[[gnu::constructor]] void remember_engine_path() { engine_path(); }

}  // namespace

SharedLibrary::SharedLibrary(const Path& path) : handle_(dlopen(path.standard().c_str(), RTLD_NOW | RTLD_LOCAL)) {}

void* SharedLibrary::find(const char* symbol) const { return is_loaded() ? dlsym(handle_, symbol) : nullptr; }

std::string SharedLibrary::last_error() {
  const char* reason = dlerror();
  return reason != nullptr ? reason : "the loader gave no reason";
}

std::string library_file_name(std::string_view name, std::optional<int> major_version) {
#if defined(__APPLE__)
  return major_version ? fmt::format("lib{}.{}.dylib", name, *major_version) : fmt::format("lib{}.dylib", name);
#else
  return major_version ? fmt::format("lib{}.so.{}", name, *major_version) : fmt::format("lib{}.so", name);
#endif
}

bool can_load_library(const std::string& file_name) {
  return dlopen(file_name.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr;
}

Path engine_folder() { return engine_path().parent_path(); }

}  // namespace ndg::core
