// Has the large matmuls with constant weights multiply float8 codes.
//
// A row of activations, or a column of weights, is scaled so that its Euclidean norm is the largest code. A float loses
// nothing by that headroom, and by the Cauchy-Schwarz inequality the two norms bound the product. So the scale of a
// matmul's result is known before the matmul runs, which can then write the next one's codes itself. Other codes are
// made by element-wise nodes and a sum, which loop fusion joins to the norm or whatever else comes before.
#include <cmath>
#include <map>

#include "graph/compiler/passes/passes.h"
#include "ops/core/fused/fused.h"
#include "ops/core/fused/projection.h"
#include "ops/core/fused/scaled_matmul.h"

namespace ndg::core {
namespace {

using helpers::Activation;
using scaled_matmul::kCodes;
using scaled_matmul::kLargestCode;

// A smaller product would gain less than the making of its codes costs.
constexpr int64_t kMinRows = 512;
constexpr int64_t kMinWidth = 256;
// It is the least scale, so that a row of zeros has one, and so do those whose squares underflow.
constexpr double kMinScale = 0x1p-60;

struct Product {
  ValueId x;
  ValueIds weights;  // A gated product has two, which lie side by side.
  ValueId bias;
  ValueId residual;

  bool is_gated() const { return weights.size() > 1; }
};

struct Quantized {
  ValueId codes;
  ValueId scales;
  bool has_norms = true;  // Otherwise the scales come from bounds.
};

// Tells whether no result of an activation is larger in size than its argument.
bool never_grows(const Activation& activation) {
  if (activation.kind == Activation::Kind::Clamp) return activation.low <= 0 && activation.high >= 0;
  if (activation.kind == Activation::Kind::LeakyRelu) return std::abs(activation.low) <= 1;
  return activation.kind != Activation::Kind::Sigmoid;
}

class Float8Matmuls {
 public:
  explicit Float8Matmuls(Rewriter& graph) : graph_(graph) {}

  void rewrite(const Node& node) {
    const std::optional<Product> product = product_of(node);
    if (!product) return;
    node_ = &node;
    const Quantized x = rows_of(product->x);
    const Quantized weights =
        quantized(product->is_gated() ? add(ops::concat, product->weights, {{"axis", 1}}) : product->weights[0], 0);
    const ValueId bias = product->bias != kAbsent ? as(DType::Float32, product->bias) : kAbsent;
    ValueIds inputs = {x.codes, weights.codes,    x.scales, add(ops::reshape, {weights.scales}, {{"shape", -1}}),
                       bias,    product->residual};
    const Type result = graph_.type(node.outputs[0]);
    const Activation activation = fused::activation_of(node.attributes);
    NamedAttributes attributes = fused::activation_attributes(activation);
    attributes.insert(attributes.end(),
                      {{"shape", result.shape}, {"dtype", result.dtype}, {"is_gated", product->is_gated()}});

    // A huge bias, as a mask is, would leave the other columns too few codes.
    const double offset = bias != kAbsent ? std::sqrt(largest(add(ops::square, {bias}))) / kLargestCode : 0;
    const bool is_bounded =
        x.has_norms && offset <= 1 && product->residual == kAbsent && !product->is_gated() && never_grows(activation);
    if (!is_bounded || !feeds_only_product(node.outputs[0]))
      return graph_.replace(node, ops::fused_scaled_matmul, inputs, attributes);
    const double growth = kLargestCode * largest(weights.scales);
    const ValueId scales = scaled_and_shifted(x.scales, growth, offset + kMinScale);
    inputs.push_back(add(ops::reciprocal, {scales}));
    const ValueId codes = graph_.add_before(node, ops::fused_scaled_matmul, inputs, attributes, {kCodes, result.shape});
    known_.emplace(node.outputs[0], Quantized{codes, scales, false});
  }

 private:
  std::optional<Product> parts_of(const Node& node) const {
    const ValueIds& in = node.inputs;
    if (node.is(ops::fused_projection) && node.attributes.flag("is_gated") && in[projection::Gain] == kAbsent)
      return Product{in[projection::X], {in.begin() + projection::Weights, in.end()}, in[projection::Bias], kAbsent};
    const bool is_plain = node.is(ops::fused_matmul) && in.size() >= fused::InputCount && in[fused::Scale] == kAbsent &&
                          in[fused::Shift] == kAbsent &&
                          node.attributes.integers("order") == all_axes(graph_.type(node.outputs[0]).rank());
    if (!is_plain) return std::nullopt;
    return Product{in[fused::X], {in[fused::Weights]}, in[fused::Bias], in[fused::Residual]};
  }

  std::optional<Product> product_of(const Node& node) const {
    std::optional<Product> product = parts_of(node);
    const auto is_fixed = [&](ValueId id) { return id == kAbsent || graph_.constant(id) != nullptr; };
    if (!product || !std::ranges::all_of(product->weights, is_fixed) || !is_fixed(product->bias)) return std::nullopt;
    const Type x = graph_.type(product->x);
    const Type weights = graph_.type(product->weights[0]);
    const Dim rows = core::product(slice(x.shape, 0, x.rank() - 1));
    const bool gains = weights.rank() == 2 && min(weights.size(0), weights.size(1)) >= kMinWidth &&
                       graph_.supports(ops::fused_scaled_matmul,
                                       {Type{kCodes, x.shape}, Type{kCodes, weights.shape},
                                        Type{DType::Float32, {rows, 1}}, Type{DType::Float32, {weights.size(1)}}},
                                       {{"shape", graph_.type(node.outputs[0]).shape}}) &&
                       rows >= kMinRows;
    return gains ? product : std::nullopt;
  }

  bool keeps_rows(const Node* node) const {
    return node != nullptr && node->is(ops::reshape) && graph_.type(node->inputs[0]).rank() > 0 &&
           graph_.type(node->outputs[0]).rank() > 0 &&
           graph_.type(node->inputs[0]).size(-1) == graph_.type(node->outputs[0]).size(-1);
  }

  bool feeds_only_product(ValueId value) const {
    while (keeps_rows(graph_.only_reader(value))) value = graph_.only_reader(value)->outputs[0];
    const Node* reader = graph_.only_reader(value);
    const std::optional<Product> product = reader != nullptr ? product_of(*reader) : std::nullopt;
    return product && product->x == value;
  }

  // The codes are made before any reshaping, which would keep their loop apart from the one before.
  Quantized rows_of(ValueId x) {
    while (keeps_rows(graph_.producer(x))) x = graph_.producer(x)->inputs[0];
    if (!known_.contains(x)) known_.emplace(x, quantized(x, graph_.type(x).rank() - 1));
    return known_.at(x);
  }

  Quantized quantized(ValueId value, int64_t axis) {
    const ValueId wide = as(DType::Float32, value);
    const ValueId squares = add(ops::reduce_sum, {add(ops::square, {wide})}, {{"axes", axis}, {"keep_dims", true}});
    const ValueId scales = scaled_and_shifted(add(ops::sqrt, {squares}), 1 / kLargestCode, kMinScale);
    return {as(kCodes, add(ops::multiply, {wide, add(ops::reciprocal, {scales})})), scales};
  }

  ValueId add(ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes = {}) {
    return graph_.add_before(*node_, op, inputs, attributes);
  }

  ValueId as(DType dtype, ValueId value) {
    return graph_.type(value).dtype == dtype ? value : add(ops::cast, {value}, {{"dtype", dtype}});
  }

  ValueId scaled_and_shifted(ValueId value, double factor, double term) {
    return add(ops::add_scalar, {add(ops::multiply_scalar, {value}, {{"scalar", factor}})}, {{"scalar", term}});
  }

  double largest(ValueId constant) { return graph_.number(add(ops::reduce_max, {constant})).value(); }

  Rewriter& graph_;
  const Node* node_ = nullptr;
  std::map<ValueId, Quantized> known_;
};

}  // namespace

void lower_to_float8(Graph& graph, const PassContext& context) {
  if (context.options.precision != Precision::Float8) return;
  Rewriter rewriter(graph, context);
  Float8Matmuls matmuls(rewriter);
  rewriter.apply([&](Rewriter& /*rewriter*/, const Node& node) { matmuls.rewrite(node); });
}

}  // namespace ndg::core
