#include "libnd4j/platform/modules.h"

#include <dlfcn.h>

namespace ndg::core {
namespace {

const std::filesystem::path& own_path() {
  static const auto* const path = [] {
    Dl_info self;
    dladdr(reinterpret_cast<void*>(&module_path), &self);
    std::error_code ignored;
    return new std::filesystem::path(std::filesystem::absolute(self.dli_fname, ignored));
  }();
  return *path;
}

// A relative path would lose its meaning when the host changes directory.
[[gnu::constructor]] void remember_own_path() { own_path(); }

}  // namespace

std::filesystem::path module_path(const char* file_name) { return own_path().parent_path() / file_name; }

const void* module_export(const char* file_name, const char* symbol, Status status, std::string_view trouble) {
  void* library = dlopen(module_path(file_name).c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* found = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (found == nullptr) fail(status, "{}: {}", trouble, dlerror());
  return found;
}

}  // namespace ndg::core
