// Makes and reads the 8-bit codes of quantised arrays on CUDA. All the arrays are dense, in one order.
#pragma once

#include "libnd4j/array/view.h"

namespace ndg::core::helpers::cuda {

// The table has the result for each of the 256 codes, the lowest first.
void look_up_codes(Device device, const std::byte* table, const View& codes, std::byte* result);

// This is the op of the same name. x is float32 or of a half type, and is not empty.
void quantize_dynamically(Device device, const View& x, std::byte* codes, std::byte* scale, std::byte* zero_point);

}  // namespace ndg::core::helpers::cuda
