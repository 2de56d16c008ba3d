// The arrays of one of our own GEMM kernels.
#pragma once

#include <functional>
#include <optional>

#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

// The last axis of each array is dense, and the residual and the vectors are dense all through.
struct GemmViews {
  int64_t batch() const { return b.shape[0]; }
  int64_t rows() const { return result.shape[0] / batch(); }

  View a;       // It is [batch, rows, depth], or else an image of [examples, height, width, channels].
  View b;       // It is [batch, columns, depth].
  View result;  // It is [batch x rows, columns], or half as wide after a gate.
  SmallVector<View, 8> operands{};
  // The rows of an image are its windows. The depth then has each tap's channels, padded to a multiple of
  // HopperGemm::kTapBytes.
  std::optional<Window> window{};
  // A gate is [examples, depth]. The rows are divided evenly among the examples, and are multiplied by it first.
  View gate{};
};

// An axis of one element may have any stride, so this gives it one that is aligned.
inline int64_t stride_of(const View& view, int axis) {
  constexpr int64_t kAligned = 16;
  return view.shape[axis] > 1 ? view.strides[axis] : ceil_divide(view.shape.back(), kAligned) * kAligned;
}

// Calls `run` with views that a kernel can move 16 bytes or 8 columns of at a time. A caller's array that is not so
// aligned goes through a copy.
void with_aligned(Device device, GemmViews views, const std::function<void(const GemmViews&)>& run);

}  // namespace ndg::core::helpers::cuda
