#include "libnd4j/platform/environment.h"

#include <cstdlib>

namespace ndg::core {

std::optional<std::string_view> environment_variable(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::optional<std::string_view>(text) : std::nullopt;
}

}  // namespace ndg::core
