#include "libnd4j/platform/modules.h"

#include "libnd4j/platform/shared_library.h"

namespace ndg::core {

Path module_path(const char* name) { return engine_folder() / library_file_name(name); }

const void* module_export(const char* name, const char* symbol, Status status, std::string_view context) {
  const void* found = SharedLibrary(module_path(name)).find(symbol);
  if (found == nullptr) fail(status, "{}: {}", context, SharedLibrary::last_error());
  return found;
}

}  // namespace ndg::core
