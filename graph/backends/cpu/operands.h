// The layouts in which the CPU's kernels take their operands.
#pragma once

#include "graph/backends/kernel_table.h"
#include "helpers/cpu/gemm/small_weights.h"
#include "helpers/cpu/onednn/bfloat16.h"

namespace ndg::core::cpu_backend {

// Our window kernels list a window's taps, over at most three spatial axes.
inline constexpr int64_t kMaxTaps = 1 << 16;
inline constexpr int64_t kMaxImageRank = 5;

inline bool is_float32(const NodeView& node) { return node.has_only(DType::Float32); }

inline bool uses_bfloat16(const CompileOptions& options) {
  return options.precision == Precision::BFloat16 && helpers::cpu::has_bfloat16_arithmetic();
}

// Returns the image itself if its channels are adjacent in memory, and else a copy in NHWC.
inline NDArray with_adjacent_channels(PlanContext& context, const NDArray& image) {
  return image.shape()[1] == 1 || image.strides()[1] == 1 ? image
                                                          : context.in_order(image, channels_last(image.rank()));
}

// Views [filters, channels, window...] as [groups, window..., channels, filters].
NDArray by_groups(const NDArray& weights, int64_t groups);
// Returns the weights as [1, depth, columns], if they are a single matrix.
std::optional<NDArray> single_matrix(const NDArray& b);

// These are the pairs of matrices that a batched matmul multiplies.
class MatrixPairs {
 public:
  MatrixPairs(const NDArray& a, const NDArray& b);

  int64_t count() const { return element_count(batch_); }
  // Returns the offsets of a pair in the two arrays.
  std::pair<int64_t, int64_t> operator()(int64_t number) const;

 private:
  Shape batch_;
  Strides a_strides_;
  Strides b_strides_;
};

// Binds weights in the panels that SGEMM reads. Constant ones are packed once, and others by a step before the kernel.
class BoundPanels {
 public:
  using PackedWeights = helpers::cpu::PackedWeights;

  // Small weights stay small, unless the kernel reads the panels without PackedWeights::rows.
  BoundPanels(PlanContext& context, const NDArray& weights, bool may_stay_small = true);

  // Returns null unless the weights are constant.
  const PackedWeights* constant() const { return constant_.get(); }
  PackedWeights at(const RunContext& run) const;

 private:
  Shape shape_;
  std::shared_ptr<const helpers::cpu::SmallWeights> small_;
  std::shared_ptr<const PackedWeights> constant_;
  Address address_{};
};

}  // namespace ndg::core::cpu_backend
