#pragma once

#include <bit>
#include <string_view>

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

// Copies numeric elements out of a file, in which they need not be aligned. `order` lists the axes from slowest to
// fastest. The length is checked before anything is allocated.
NDArray array_from_bytes(std::string_view bytes, std::endian byte_order, DType dtype, const Shape& shape,
                         const Axes& order);

}  // namespace ndg::core
