// What the fused kernels of all back ends need of their nodes.
#pragma once

#include "graph/backends/kernel_table.h"
#include "helpers/rows.h"
#include "ops/core/fused/fused.h"

namespace ndg::core {

// Makes the result of a GEMM or a convolution, and binds it with the operands of its epilogue. A plain convolution has
// at most a bias.
class BoundEpilogue {
 public:
  // The result is dense in `order`, but for gaps between its rows where it is a part of a concatenation. The operands
  // are converted to its dtype.
  BoundEpilogue(PlanContext& context, const Axes& order, const helpers::Activation& activation)
      : activation_(activation), order_(order) {
    const Values& inputs = context.stored_inputs();
    for (const fused::Input input : {fused::Bias, fused::Scale, fused::Shift, fused::Residual}) {
      const bool is_residual = input == fused::Residual;
      Value array;
      if (input < inputs.size() && inputs[input].is_present())
        array = context.converted(inputs[input].dense(), context.output_dtype(0), is_residual ? order : Axes());
      addresses_.at(input) = context.bind(array);
      if (is_residual) residual_ = std::move(array);
    }
    output_ = context.make_part(0, order, Gaps::BetweenRows);
    result_ = context.bind(output_);
  }
  // This one is for a fused op, whose attributes say all that.
  BoundEpilogue(const NodeView& node, PlanContext& context)
      : BoundEpilogue(context, node.call.integers("order"), fused::activation_of(node.call)) {}

  Address result() const { return result_; }
  // Gives the result under another shape, whose last axis in `order` is the same.
  BoundView result_as(const Shape& shape, const Axes& order) const {
    Shape spaced = shape;
    spaced[order.back()] = helpers::row_stride(layout_of(output_), order_).value();
    return {result_, {nullptr, output_.dtype(), shape, dense_strides(spaced, order)}};
  }
  // Writing where the residual was finds each line in the cache already.
  void overwrite_residual(PlanContext& context) const { context.allow_overwriting(residual_, output_.dense()); }

  // Returns a function from a RunContext to the epilogue, for a kernel to keep.
  auto at_run_time() const {
    return [addresses = addresses_, activation = activation_](const RunContext& run) {
      return helpers::Epilogue{run.at(addresses[fused::Bias]), run.at(addresses[fused::Scale]),
                               run.at(addresses[fused::Shift]), run.at(addresses[fused::Residual]), activation};
    };
  }

 private:
  helpers::Activation activation_;
  Axes order_;
  std::array<Address, fused::InputCount> addresses_{};
  Address result_{};
  Value residual_;
  Value output_;
};

// Returns the matrices of all the leading axes as one.
inline NDArray as_rows(PlanContext& context, const NDArray& array) {
  const Shape shape = {array.count() / array.shape().back(), array.shape().back()};
  const std::optional<Strides> strides = reshaped_strides(array.shape(), array.strides(), shape);
  return strides ? array.view(shape, *strides) : context.in_order(array).view(shape, c_strides(shape));
}

// Returns the array in this dtype and order. Gaps between its rows are no reason for a copy, if they keep them aligned.
inline NDArray as_spaced_rows(PlanContext& context, const NDArray& array, DType dtype, const Axes& order) {
  const bool stays = array.dtype() == dtype && helpers::has_aligned_rows(layout_of(array), order, array.offset());
  return stays ? array : context.converted(array, dtype, order);
}

// The heads lie side by side in attention's result, as the output projection will want them.
inline Axes heads_side_by_side(size_t rank) {
  Axes order = all_axes(static_cast<int64_t>(rank));
  if (rank >= 3) std::swap(order[rank - 2], order[rank - 3]);
  return order;
}

}  // namespace ndg::core
