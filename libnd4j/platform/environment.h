#pragma once

#include <optional>
#include <string_view>

namespace ndg::core {

// Returns nothing if the variable is unset. The text is valid until the process changes its environment.
std::optional<std::string_view> environment_variable(const char* name);

}  // namespace ndg::core
