// A QDQ graph writes each op in floats, between a dequantisation and a quantisation. This pass has the op work on the
// codes instead, where that changes nothing or only the rounding of a sum.
#include <cmath>
#include <ranges>

#include "graph/compiler/passes/passes.h"
#include "graph/compiler/small_forms.h"
#include "graph/eager/dispatch.h"
#include "helpers/integer_epilogue.h"

namespace ndg::core {
namespace {

// The sums of products that are no deeper than this, and of a bias below the second limit, cannot overflow.
constexpr int64_t kMaxDepth = 1 << 14;
constexpr double kMaxBias = 1 << 30;

// This is a value that comes from codes with one scale and zero point, through ops that only move its elements.
struct Dequantized {
  const Node* source;
  std::vector<const Node*> movers;  // The last comes first.

  ValueId scale() const { return source->inputs[1]; }
  ValueId zero_point() const { return source->inputs[2]; }
};

std::optional<Dequantized> dequantized(const Rewriter& graph, ValueId value, bool passes_max_pools) {
  constexpr size_t kMaxMovers = 16;
  std::vector<const Node*> movers;
  for (const Node* node = graph.producer(value); node != nullptr && movers.size() < kMaxMovers;
       node = graph.producer(node->inputs[0])) {
    if (node->is(ops::dequantize_elements)) {
      if (graph.type(node->inputs[1]).rank() > 0 || graph.type(node->inputs[2]).rank() > 0) break;
      return Dequantized{node, movers};
    }
    const bool moves = (node->is_view() && node->op->handle) || (passes_max_pools && node->is(ops::max_pool));
    if (!moves || node->inputs.size() != 1) break;
    movers.push_back(node);
  }
  return std::nullopt;
}

// Returns the codes, moved as the floats were.
ValueId moved_codes(Rewriter& graph, const Node& reader, const Dequantized& value) {
  ValueId codes = value.source->inputs[0];
  for (const Node* mover : std::views::reverse(value.movers)) {
    codes = graph.add_before(reader, mover->op->handle.value(), {codes}, named_attributes(*mover),
                             {graph.type(codes).dtype, graph.type(mover->outputs[0]).shape});
  }
  return codes;
}

// Quantising again with the same scale and zero point gives back the codes.
void cancel_round_trip(Rewriter& graph, const Node& node) {
  const std::optional<Dequantized> x = dequantized(graph, node.inputs[0], true);
  const std::optional<CodeScale> to = code_scale_of(graph, node);
  if (!x || !to || code_scale_of(graph, *x->source) != to) return;
  graph.replace(node, ops::identity, {moved_codes(graph, node, *x)});
}

class Product {
 public:
  Product(Rewriter& graph, const Node& node)
      : graph_(graph),
        node_(node),
        is_conv_(node.is(ops::convolution)),
        op_(is_conv_ ? ops::quantized_conv : ops::quantized_matmul),
        result_(graph.type(node.outputs[0])) {}

  void rewrite(Constants& constants) {
    const std::optional<Dequantized> x = dequantized(graph_, node_.inputs[0], false);
    if (!x || result_.dtype != DType::Float32 || !finds_weights(constants)) return;
    const ValueIds inputs = {moved_codes(graph_, node_, *x), codes_, x->zero_point(), zero_points_};
    const NamedAttributes attributes = named_attributes(node_);
    if (depth() > kMaxDepth || !graph_.supports(op_, graph_.types(inputs), attributes)) return;
    ValueId totals = graph_.add_before(node_, op_, inputs, attributes, {DType::Int32, result_.shape});
    ValueId scale = add(ops::multiply, {x->scale(), scales_});
    ValueId bias = node_.inputs.size() > 2 ? node_.inputs[2] : kAbsent;
    if (const ValueId whole = in_units_of(scale, bias); whole != kAbsent) {
      totals = add(ops::add, {totals, by_columns(whole)});
      bias = kAbsent;
    }
    if (bias == kAbsent) scale = over_next_scale(scale);
    const ValueIds factors = {add(ops::cast, {totals}, {{"dtype", DType::Float32}}), by_columns(scale)};
    if (bias == kAbsent) return graph_.replace(node_, ops::multiply, factors);
    graph_.replace(node_, ops::add, {add(ops::multiply, factors), by_columns(bias)});
  }

 private:
  ValueId add(ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes = {}) {
    return graph_.add_before(node_, op, inputs, attributes);
  }

  Dim depth() const {
    const Type weights = graph_.type(node_.inputs[1]);
    return is_conv_ ? product(slice(weights.shape, 1, weights.rank())) : weights.size(-2);
  }

  ValueId by_columns(ValueId vector) {
    if (!is_conv_ || graph_.type(vector).rank() == 0) return vector;
    Dims shape(result_.rank() - 1, 1);
    shape[0] = result_.size(1);
    return graph_.add_before(node_, ops::reshape, {vector}, {{"shape", shape}});
  }

  // The weights must have one scale, or one for each column.
  bool finds_weights(Constants& constants) {
    if (const std::optional<Dequantized> weights = dequantized(graph_, node_.inputs[1], false)) {
      std::tie(codes_, scales_, zero_points_) =
          std::tuple(moved_codes(graph_, node_, *weights), weights->scale(), weights->zero_point());
      return true;
    }
    const NDArray* constant = graph_.constant(node_.inputs[1]);
    const std::optional<SmallForm> form = constant != nullptr ? small_form_of(constants, *constant) : std::nullopt;
    if (!form || !helpers::is_byte(form->stored.dtype()) || form->bits != 0 || form->block_size != 0) return false;
    const int64_t column_axis = is_conv_ ? 0 : form->stored.rank() - 1;
    for (int64_t axis = 0; axis < form->stored.rank(); ++axis) {
      if (axis != column_axis && form->varies_along(axis)) return false;
    }
    const auto vector_of = [&](const NDArray& array, DType dtype) {
      const NDArray vector = array.view({array.shape()[column_axis]}, {array.strides()[column_axis]});
      return graph_.add_constant(copy_of(vector, dtype, Device::cpu()));
    };
    codes_ = graph_.add_constant(form->stored);
    scales_ = vector_of(*form->scales, DType::Float32);
    if (form->zero_points) zero_points_ = vector_of(*form->zero_points, form->stored.dtype());
    return true;
  }

  // Returns the bias as int32, if it is a whole number of the totals' unit to rounding, as a quantiser makes it.
  ValueId in_units_of(ValueId scale, ValueId bias) {
    if (graph_.constant(scale) == nullptr || graph_.constant(bias) == nullptr) return kAbsent;
    std::vector<Scalar> units = scalars_of(*graph_.constant(bias));
    const std::vector<Scalar> scales = scalars_of(*graph_.constant(scale));
    for (size_t i = 0; i < units.size(); ++i) {
      const double exact = units[i].to_double() / scales[i % scales.size()].to_double();
      if (!(std::abs(exact) < kMaxBias) || !is_near(std::rint(exact), exact, DType::Float32)) return kAbsent;
      units[i] = std::llrint(exact);
    }
    return graph_.add_constant(array_of_scalars(units, DType::Int32, {std::ssize(units)}));
  }

  // If the result is only quantised, one factor takes the totals to its codes, as in ONNX's QLinear ops.
  ValueId over_next_scale(ValueId scale) {
    const Node* next = graph_.only_reader(node_.outputs[0]);
    if (next == nullptr || !next->is(ops::quantize_elements) || !code_scale_of(graph_, *next)) return scale;
    const ValueId ratio = add(ops::divide, {scale, next->inputs[1]});
    graph_.set_input(*next, 1, graph_.add_constant(array_of_scalars({1}, DType::Float32, {})));
    return ratio;
  }

  Rewriter& graph_;
  const Node& node_;
  bool is_conv_;
  ops::Handle op_;
  Type result_;
  ValueId codes_ = kAbsent;
  ValueId scales_ = kAbsent;
  ValueId zero_points_ = kAbsent;
};

}  // namespace

std::optional<CodeScale> code_scale_of(const Rewriter& graph, const Node& node) {
  const std::optional<double> scale = graph.number(node.inputs[1]);
  const std::optional<double> zero_point = graph.number(node.inputs[2]);
  const bool has_one_of_each = graph.type(node.inputs[1]).rank() == 0 && graph.type(node.inputs[2]).rank() == 0;
  if (!has_one_of_each || !scale || !zero_point || !(*scale > 0x1p-60 && *scale < 0x1p60)) return std::nullopt;
  return CodeScale{graph.type(node.inputs[2]).dtype, static_cast<float>(*scale), static_cast<int32_t>(*zero_point)};
}

void lower_qdq(Graph& graph, const PassContext& context) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.is(ops::dequantize_elements); })) return;
  graph.prune();
  Rewriter(graph, context).apply([&](Rewriter& rewriter, const Node& node) {
    if (node.is(ops::quantize_elements)) cancel_round_trip(rewriter, node);
    if (node.is(ops::matrix_product) || node.is(ops::convolution)) Product(rewriter, node).rewrite(context.constants);
  });
}

void quantize_by_reciprocals(Graph& graph, const PassContext& context) {
  // Adding this number rounds a float32 to a whole one.
  static constexpr double kRounder = 0x1.8p23;
  Rewriter(graph, context).apply([](Rewriter& rewriter, const Node& node) {
    if (!node.is(ops::quantize_elements) || !is_half(rewriter.storage_type(DType::Float32))) return;
    const auto codes = code_scale_of(rewriter, node);
    if (!codes || rewriter.type(node.inputs[0]).dtype != DType::Float32) return;
    ValueId value = node.inputs[0];
    for (const auto& [op, scalar] : {std::pair(ops::multiply_scalar, 1.0 / codes->scale),
                                     {ops::add_scalar, kRounder + codes->zero_point},
                                     {ops::subtract_scalar, kRounder}})
      value = rewriter.add_before(node, op, {value}, {{"scalar", scalar}});
    rewriter.replace(node, ops::cast, {value}, {{"dtype", codes->dtype}});
  });
}

}  // namespace ndg::core
