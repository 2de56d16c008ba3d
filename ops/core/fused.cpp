#include "ops/core/fused.h"

#include "helpers/cuda/conv/conv.h"
#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/registry.h"

namespace ndg::core::layers {
namespace {

constexpr int64_t kMaxAxes = 5;
constexpr int64_t kMaxTaps = 1 << 16;

// It has the attributes of the op that it stands for, and some more.
const OpDecl& declare(const char* name, const char* original, std::initializer_list<AttributeSpec> attributes) {
  auto* op = new OpDecl{.name = name, .doc = "", .attribute_specs = Registry::get().at(original).attribute_specs};
  return op->attributes(attributes).kernel({});
}

const OpDecl& declare_with_epilogue(const char* name, const char* original) {
  return declare(name, original,
                 {attr::integers("order"), attr::integer("activation", 0), attr::number("low", 0),
                  attr::number("high", 0), attr::flag("is_sensitive")});
}

Dims sizes_named(const Call& call, const char* name) { return per_axis(call, name, call.input(0).rank() - 2, 0); }

bool has_small_steps(const Call& call) {
  return std::ranges::all_of(std::array{"strides", "dilations", "pads_before", "pads_after"}, [&](const char* name) {
    const auto is_small = [](const Dim& size) { return size < helpers::cuda::kMaxStep; };
    return std::ranges::all_of(sizes_named(call, name), is_small);
  });
}

bool gpu_routes(const Call& call) {
  return has_small_steps(call) && product(sizes_named(call, "window")) <= helpers::cuda::kMaxWindowTaps &&
         max(product(call.input(0).shape), product(call.input(1).shape)) <= helpers::cuda::kMaxElements;
}

// It pads both sides alike, so that must give as many windows as there are.
bool cudnn_takes(const Call& call) {
  if (!has_small_steps(call)) return false;
  const Dims& image = call.input(0).shape;
  const Type& weights = call.input(1);
  const Dims& windows = call.input(2).shape;
  for (int64_t axis = 2; axis < weights.rank(); ++axis) {
    const auto setting = [&](const char* name) { return Dim(sizes_named(call, name)[axis - 2]); };
    const Dim before = setting("pads_before");
    const Dim span = (weights.size(axis) - 1) * setting("dilations") + 1;
    const Dim covered = (windows[axis] - 1) * setting("strides") + span;
    const Dim spare = image[axis] + 2 * before - covered;
    if (before >= span || spare < 0 || spare >= setting("strides")) return false;
  }
  return max(product(image), product(windows)) <= helpers::cuda::kMaxElements;
}

}  // namespace

const OpDecl& dense() {
  static const OpDecl& op = declare_with_epilogue("dense_layer", "matrix_product");
  return op;
}

const OpDecl& convolution() {
  static const OpDecl& op = declare_with_epilogue("convolution_layer", "convolution");
  return op;
}

const OpDecl& attention() {
  static const OpDecl& op = declare("attention_layer", "attention", {});
  return op;
}

const OpDecl& norm() {
  static const OpDecl& op = declare("norm_layer", "layer_normalization", {attr::flag("centres")});
  return op;
}

const OpDecl& resampling() {
  static const OpDecl& op = declare("resampling_layer", "weighted_take", {});
  return op;
}

bool has_kernel_for(const Call& call, Device device) {
  const OpDecl* op = &call.op();
  const bool is_pooling = op == &rules::max_pool_gradient();
  const bool is_convolution =
      op == &(device.is_cuda() ? rules::convolution_weights_gradient() : rules::convolution_input_gradient());
  if (!is_pooling && !is_convolution) return false;
  const Type& x = call.input(0);
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (call.input(i).dtype != DType::Float32 || product(call.input(i).shape) == 0) return false;
  }
  if (x.rank() > kMaxAxes) return false;
  if (device.is_cuda()) return is_pooling ? gpu_routes(call) : cudnn_takes(call);
  if (is_pooling) return product(per_axis(call, "window", x.rank() - 2, 1)) <= kMaxTaps;
  // As a padded convolution, a small window with no stride wastes little, and may use Winograd's method.
  const Dim taps = product(slice(call.input(1).shape, 2, x.rank()));
  const bool wastes = taps > 9 || product(per_axis(call, "strides", x.rank() - 2, 1)) > 1;
  return wastes && call.size("groups") == 1 && taps <= kMaxTaps;
}

}  // namespace ndg::core::layers
