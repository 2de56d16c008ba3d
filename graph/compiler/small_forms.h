// Constant folding makes a float32 constant of a quantised or half weight, but gives it memory only if it is read. A
// pass or a kernel that can use the weight as the file had it finds that form here, and never reads the constant.
#pragma once

#include "graph/compiler/constants.h"

namespace ndg::core {

// All the arrays have the axes of the constant that they stand for.
struct SmallForm {
  NDArray stored;
  // If this is not 0, each byte holds several codes of so many bits along `packed_axis`, which is that much shorter.
  int64_t bits = 0;
  int64_t packed_axis = 0;
  // Halves have neither of these. Their strides are 0 along the axes that they do not vary along.
  std::optional<NDArray> scales{};
  std::optional<NDArray> zero_points{};
  // If this is not 0, those two have an element for each block along `block_axis`.
  int64_t block_size = 0;
  int64_t block_axis = 0;
  bool allows_int8 = false;

  // Tells whether any scale or zero point changes along an axis.
  bool varies_along(int64_t axis) const;
};

// Returns nothing unless the constant was widened from integer codes or halves, and is a view that can be had of those.
std::optional<SmallForm> small_form_of(Constants& constants, const NDArray& constant);
// The first is for float32 constants alone. This one also finds the codes of a constant of a half type.
std::optional<SmallForm> small_form_of_any(Constants& constants, const NDArray& constant);

}  // namespace ndg::core
