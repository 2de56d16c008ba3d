#include "graph/backends/cpu/operands.h"

#include "graph/compiler/small_forms.h"

namespace ndg::core::cpu_backend {
namespace {

using helpers::cpu::PackedWeights;
using helpers::cpu::SmallWeights;

Shape batch_axes(const Shape& list) { return {list.begin(), list.end() - 2}; }

// Scales may vary by groups and columns, and in blocks along the depth if that is one axis.
bool suits_panels(const SmallForm& form, const Shape& shape) {
  const int64_t depth = element_count(shape) / shape.front() / shape.back();
  const int64_t last = std::ssize(shape) - 1;
  const bool has_blocks = form.block_size != 0;
  if (has_blocks && (form.block_axis == 0 || form.block_axis == last || shape[form.block_axis] != depth ||
                     (form.block_size < depth && form.block_size % SmallWeights::kDepthMultiple != 0)))
    return false;
  for (int64_t axis = 1; axis < last; ++axis) {
    if (form.varies_along(axis) && !(has_blocks && axis == form.block_axis)) return false;
  }
  return SmallWeights::can_hold(form.stored.dtype());
}

// Returns null unless the weights are a constant that was widened from small ones.
std::shared_ptr<const SmallWeights> small_weights_of(PlanContext& context, const NDArray& weights) {
  const std::optional<SmallForm> form = small_form_of(context.constants(), weights);
  if (!form || !suits_panels(*form, weights.shape())) return nullptr;
  SmallWeights::Meaning meaning{.bits = form->bits, .packed_axis = form->packed_axis, .allows_int8 = form->allows_int8};
  std::string name = fmt::format("small panels {} {} {}", form->bits, form->block_size, form->allows_int8);
  const auto by_blocks = [&](const NDArray& array) {
    name += identity_of(array);
    const bool has_blocks = form->block_size != 0;
    return array.view(
        {array.shape().front(), has_blocks ? array.shape()[form->block_axis] : 1, array.shape().back()},
        {array.strides().front(), has_blocks ? array.strides()[form->block_axis] : 0, array.strides().back()});
  };
  if (form->scales) {
    const NDArray scales = context.converted(by_blocks(*form->scales), DType::Float32);
    meaning.scales = context.constants().packed<PackedWeights>(scales, "panels");
    if (form->block_size != 0 && form->block_size <= weights.shape()[form->block_axis] &&
        form->block_size % SmallWeights::kDepthMultiple == 0)
      meaning.block_size = form->block_size;
  }
  if (form->zero_points) meaning.zero_points = by_blocks(*form->zero_points);
  auto packed = context.constants().packed<SmallWeights>(form->stored, name, meaning);
  if (form->zero_points) form->zero_points->buffer()->drop();
  return packed;
}

}  // namespace

NDArray by_groups(const NDArray& weights, int64_t groups) {
  Shape shape = weights.shape();
  Strides strides = weights.strides();
  const int64_t filters = shape[0] / groups;
  shape.insert(shape.end(), {shape[1], filters});
  strides.insert(strides.end(), {strides[1], strides[0]});
  shape[1] = groups;
  strides[1] = filters * strides[0];
  return weights.view({shape.begin() + 1, shape.end()}, {strides.begin() + 1, strides.end()});
}

std::optional<NDArray> single_matrix(const NDArray& b) {
  const int64_t columns = b.shape().back();
  const int64_t depth = b.shape()[b.rank() - 2];
  if (b.count() != depth * columns) return std::nullopt;
  return b.view({1, depth, columns}, {0, b.strides()[b.rank() - 2], b.strides().back()});
}

MatrixPairs::MatrixPairs(const NDArray& a, const NDArray& b)
    : batch_(to_shape(broadcast(to_dims(batch_axes(a.shape())), to_dims(batch_axes(b.shape()))))),
      a_strides_(broadcast_strides(batch_axes(a.shape()), batch_axes(a.strides()), batch_)),
      b_strides_(broadcast_strides(batch_axes(b.shape()), batch_axes(b.strides()), batch_)) {}

std::pair<int64_t, int64_t> MatrixPairs::operator()(int64_t number) const {
  std::pair<int64_t, int64_t> both;
  for (int64_t axis = std::ssize(batch_) - 1; axis >= 0; number /= batch_[axis--]) {
    both.first += number % batch_[axis] * a_strides_[axis];
    both.second += number % batch_[axis] * b_strides_[axis];
  }
  return both;
}

BoundPanels::BoundPanels(PlanContext& context, const NDArray& weights, bool may_stay_small) : shape_(weights.shape()) {
  if (context.is_constant(weights)) {
    if (may_stay_small) small_ = small_weights_of(context, weights);
    constant_ = small_ ? std::make_shared<const PackedWeights>(*small_)
                       : context.constants().packed<PackedWeights>(weights, "panels");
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

PackedWeights BoundPanels::at(const RunContext& run) const {
  if (small_) return PackedWeights(*small_);
  return {shape_, constant_ ? const_cast<float*>(constant_->panel(0, 0)) : run.at<float>(address_)};
}

}  // namespace ndg::core::cpu_backend
