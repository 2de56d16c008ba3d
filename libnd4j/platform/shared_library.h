#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "libnd4j/platform/path.h"

namespace ndg::core {

// A shared library stays loaded as long as the process lives, and other libraries do not see its symbols.
class SharedLibrary {
 public:
  // Loads the library and binds all its symbols. A bare file name is looked for on the system's search path.
  explicit SharedLibrary(const Path& path);

  bool is_loaded() const { return handle_ != nullptr; }
  // Returns null if the library did not load, or does not export the symbol.
  void* find(const char* symbol) const;

  // Returns the loader's reason for this thread's latest failure to load a library or to find a symbol.
  static std::string last_error();

 private:
  void* handle_;
};

// Returns the system's file name for a library: "cudnn" of version 9 is "libcudnn.so.9" on Linux.
std::string library_file_name(std::string_view name, std::optional<int> major_version = std::nullopt);
// Tries to load a library from the system's search path, without binding its functions.
bool can_load_library(const std::string& file_name);

// Returns the folder of the binary that holds the engine.
Path engine_folder();

}  // namespace ndg::core
