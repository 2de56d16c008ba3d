// The layouts in which the CPU's float32 kernels take their operands.
#pragma once

#include "graph/backends/kernel_table.h"
#include "helpers/cpu/gemm/packed_weights.h"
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

// Binds weights in the panels that SGEMM reads. Constant ones are packed once, and others by a step before the kernel.
class BoundPanels {
 public:
  using PackedWeights = helpers::cpu::PackedWeights;

  BoundPanels(PlanContext& context, const NDArray& weights) : shape_(weights.shape()) {
    if (context.is_constant(weights)) {
      constant_ = context.constants().packed<PackedWeights>(weights, "panels");
      return;
    }
    const NDArray packed = context.temporary(DType::Float32, PackedWeights::packed_shape(shape_), {});
    context.add_step([&] {
      const BoundView from = context.bind_view(weights);
      return make_kernel("packing", [from, to = context.bind(packed)](const RunContext& run) {
        PackedWeights(from.layout.shape, run.at<float>(to)).pack(run.view(from));
      });
    });
    address_ = context.bind(packed);
  }

  // Returns null unless the weights are constant.
  const PackedWeights* constant() const { return constant_.get(); }
  PackedWeights at(const RunContext& run) const {
    return {shape_, constant_ ? const_cast<float*>(constant_->panel(0, 0)) : run.at<float>(address_)};
  }

 private:
  Shape shape_;
  std::shared_ptr<const PackedWeights> constant_;
  Address address_{};
};

}  // namespace ndg::core::cpu_backend
