// These read a plan's scalars from text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "libnd4j/array/ndarray.h"

namespace ndg::core::systemml {

// The names are SystemML's or SystemDS's.
DType dtype_named(std::string_view value_type);
// Returns nothing if the text is no value of that dtype.
std::optional<NDArray> parse_scalar(std::string_view text, DType dtype);

}  // namespace ndg::core::systemml
