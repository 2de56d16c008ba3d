#pragma once

#include <fmt/format.h>
#include <library_types.h>

#include <string>

namespace ndg::core::helpers::cuda {

// Each of NVIDIA's libraries has a GetProperty of this form, with a type of status of its own.
template <typename Result>
std::string version_of(Result (*get_property)(libraryPropertyType, int*), void (*check)(Result)) {
  int major = 0;
  int minor = 0;
  check(get_property(MAJOR_VERSION, &major));
  check(get_property(MINOR_VERSION, &minor));
  return fmt::format("{}.{}", major, minor);
}

}  // namespace ndg::core::helpers::cuda
