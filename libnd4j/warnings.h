// The engine prints nothing, and calls no host's code under its locks. So warnings wait until a binding takes them.
#pragma once

#include <optional>
#include <string>

namespace ndg::core {

// The warning is dropped if many are waiting already.
void warn(std::string message);
std::optional<std::string> take_warning();

}  // namespace ndg::core
