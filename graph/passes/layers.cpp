#include "graph/passes/layers.h"

#include "ops/axes.h"
#include "ops/gradients/rules.h"
#include "ops/registry.h"

namespace ndg::core::layers {
namespace {

// It has the attributes of the op that it stands for, and some more.
const OpDecl& declare(const char* name, const char* original, std::initializer_list<AttributeSpec> attributes) {
  auto* op = new OpDecl{.name = name, .doc = "", .attribute_specs = Registry::get().at(original).attribute_specs};
  return op->attributes(attributes).kernel({});
}

const OpDecl& declare_with_epilogue(const char* name, const char* original) {
  return declare(
      name, original,
      {attr::integers("order"), attr::integer("activation", 0), attr::number("low", 0), attr::number("high", 0)});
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

bool has_kernel_for(const Call& call) {
  constexpr int64_t kMostAxes = 5;
  constexpr int64_t kMostTaps = 1 << 16;
  const bool is_pooling = &call.op() == &rules::max_pool_gradient();
  if (!is_pooling && &call.op() != &rules::convolution_input_gradient()) return false;
  const Type& x = call.input(0);
  if (call.common_dtype() != DType::Float32 || x.dtype != DType::Float32 || x.rank() > kMostAxes ||
      product(x.shape) == 0)
    return false;
  if (is_pooling) return product(per_axis(call, "window", x.rank() - 2, 1)) <= kMostTaps;
  // As a padded convolution, a small window with no stride wastes little, and may use Winograd's method.
  const Dim taps = product(slice(call.input(1).shape, 2, x.rank()));
  const bool wastes = taps > 9 || product(per_axis(call, "strides", x.rank() - 2, 1)) > 1;
  return wastes && call.size("groups") == 1 && taps <= kMostTaps;
}

}  // namespace ndg::core::layers
