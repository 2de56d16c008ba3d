// This pattern finds softmax and the norms, where they are written out in reductions and arithmetic.
#include <limits>

#include "graph/compiler/passes/passes.h"
#include "ops/axes.h"

namespace ndg::core {
namespace {

struct Reduced {
  ValueId x;
  AxisSet axes;
};

// Matches a reduction that keeps its axes, or has them put back by a reshape.
std::optional<Reduced> reduction(const Rewriter& graph, ValueId value, ops::Handle op) {
  const Node* reshape = graph.producer(value, ops::reshape);
  const Node* node = graph.producer(reshape != nullptr ? reshape->inputs[0] : value, op);
  if (node == nullptr || (op == ops::reduce_variance && node->attributes.flag("bias_corrected"))) return std::nullopt;
  Type kept = graph.type(node->inputs[0]);
  const AxisSet axes = chosen_axes(node->attributes, kept.rank());
  for (int64_t axis = 0; axis < kept.rank(); ++axis) kept.shape[axis] = axes[axis] ? 1 : kept.shape[axis];
  if (!always_equal(graph.type(value).shape, kept.shape) || graph.type(value).dtype != kept.dtype) return std::nullopt;
  return Reduced{node->inputs[0], axes};
}

// Returns x, if the value is x less a reduction of x.
std::optional<Reduced> centred(const Rewriter& graph, ValueId value, ops::Handle op,
                               ops::Handle difference = ops::subtract) {
  const Node* node = graph.producer(value, difference);
  const std::optional<Reduced> centre = node != nullptr ? reduction(graph, node->inputs[1], op) : std::nullopt;
  return centre && centre->x == node->inputs[0] ? centre : std::nullopt;
}

// Returns the first of the axes, if they are the last ones.
std::optional<int64_t> first_of_trailing(AxisSet axes, int64_t rank) {
  const auto first = rank - static_cast<int64_t>(axes.count());
  return axes.any() && (axes >> first).count() == axes.count() ? std::optional(first) : std::nullopt;
}

// Returns x, if the value is the sum of e^(x - max x) along one axis, and `terms` are those powers or their exponents.
std::optional<Reduced> logits_of(const Rewriter& graph, ValueId value, ValueId terms, bool are_exponents) {
  const std::optional<Reduced> total = reduction(graph, value, ops::reduce_sum);
  const Node* power = total ? graph.producer(total->x, ops::exp) : nullptr;
  if (power == nullptr || total->axes.count() != 1 || terms != (are_exponents ? power->inputs[0] : total->x))
    return std::nullopt;
  const std::optional<Reduced> logits = centred(graph, power->inputs[0], ops::reduce_max);
  return logits && logits->axes == total->axes && is_floating(graph.type(logits->x).dtype) ? logits : std::nullopt;
}

void match_softmax(Rewriter& graph, const Node& node) {
  const Node* logarithm = node.is(ops::subtract) ? graph.producer(node.inputs[1], ops::log) : nullptr;
  if (node.is(ops::subtract) && logarithm == nullptr) return;
  const bool is_log = logarithm != nullptr;
  if (const auto logits = logits_of(graph, is_log ? logarithm->inputs[0] : node.inputs[1], node.inputs[0], is_log)) {
    graph.replace(node, is_log ? ops::log_softmax : ops::softmax, {logits->x},
                  {{"axis", std::countr_zero(logits->axes.to_ullong())}});
  }
}

// Returns y, if the value is y to the power of 1/2, or of -1/2.
ValueId radicand(const Rewriter& graph, ValueId value, bool is_inverse) {
  if (const Node* root = graph.producer(value, is_inverse ? ops::rsqrt : ops::sqrt)) return root->inputs[0];
  const Node* power = graph.producer(value, ops::pow_scalar);
  if (power != nullptr && power->attributes.number("scalar") == (is_inverse ? -0.5 : 0.5)) return power->inputs[0];
  const Node* over = graph.producer(value, ops::divide_into_scalar);
  if (over == nullptr || over->attributes.number("scalar") != 1) over = graph.producer(value, ops::reciprocal);
  return over != nullptr && is_inverse ? radicand(graph, over->inputs[0], false) : kAbsent;
}

bool is_square_of(const Rewriter& graph, ValueId value, ValueId x) {
  const Node* square = graph.producer(value, ops::square);
  const Node* product = graph.producer(value, ops::multiply);
  return (square != nullptr && square->inputs[0] == x) || (product != nullptr && product->inputs == ValueIds{x, x});
}

// The scale divides, or it multiplies if it is the inverse. If it has another reader, such as a gradient, a norm would
// only repeat the sums.
bool match_scaling(Rewriter& graph, const Node& node, ValueId deviation, ValueId scale, bool is_inverse) {
  const ValueId spread = radicand(graph, scale, is_inverse);
  const Node* shift = spread != kAbsent ? graph.producer(spread, ops::add_scalar) : nullptr;
  if (shift == nullptr || graph.readers(scale) > 1) return false;
  const std::optional<Reduced> centre = centred(graph, deviation, ops::reduce_mean);
  const auto is_centre = [&](const std::optional<Reduced>& other) {
    return centre && other && other->x == centre->x && other->axes == centre->axes;
  };
  std::optional<Reduced> over = reduction(graph, shift->inputs[0], ops::reduce_variance);
  if (!is_centre(over)) {
    over = reduction(graph, shift->inputs[0], ops::reduce_mean);
    if (!over) return false;
    const bool squares_afresh =
        is_centre(centred(graph, over->x, ops::reduce_mean, ops::squared_difference)) && over->axes == centre->axes;
    if (!is_square_of(graph, over->x, deviation) && !squares_afresh) return false;
  }
  const std::optional<int64_t> axis = first_of_trailing(over->axes, graph.type(deviation).rank());
  if (!axis || graph.type(deviation).dtype != graph.type(node.outputs[0]).dtype) return false;
  const bool centres = centre && centre->axes == over->axes;
  graph.replace(node, centres ? ops::layer_norm : ops::rms_norm, {centres ? centre->x : deviation},
                {{"axis", *axis}, {"epsilon", shift->attributes.get("scalar")}});
  return true;
}

// Makes the other operand a norm's gain or bias.
bool absorb(Rewriter& graph, const Node& node, size_t side, size_t input) {
  const ValueId normed = node.inputs[side];
  const Node* norm = graph.producer(normed, ops::layer_norm);
  if (norm == nullptr) norm = graph.producer(normed, ops::rms_norm);
  if (norm == nullptr || norm->inputs.size() > input || graph.readers(normed) != 1) return false;
  const Type whole = graph.type(normed);
  const Type other = graph.type(node.inputs[1 - side]);
  const int64_t before = checked_axis(norm->attributes.integer("axis"), whole.rank()) - (whole.rank() - other.rank());
  const bool is_one_row = std::ranges::all_of(slice(other.shape, 0, std::clamp<int64_t>(before, 0, other.rank())),
                                              [](const Dim& size) { return size.is(1); });
  if (!is_one_row || other.dtype != whole.dtype || graph.type(node.outputs[0]).shape != whole.shape) return false;
  ValueIds inputs = norm->inputs;
  inputs.resize(input, kAbsent);
  inputs.push_back(node.inputs[1 - side]);
  graph.replace(node, norm->op->handle.value(), inputs,
                {{"axis", norm->attributes.get("axis")}, {"epsilon", norm->attributes.get("epsilon")}});
  return true;
}

// With no epsilon the op gives 0 for a row of equal elements, and so does the smallest epsilon.
void match_normalize(Rewriter& graph, const Node& node) {
  const Type type = graph.type(node.inputs[0]);
  const std::optional<int64_t> axis = first_of_trailing(chosen_axes(node.attributes, type.rank()), type.rank());
  const double epsilon = node.attributes.number("epsilon");
  if (!axis || type.dtype != DType::Float32 || epsilon < 0) return;
  graph.replace(node, ops::layer_norm, node.inputs,
                {{"axis", *axis}, {"epsilon", std::max<double>(epsilon, std::numeric_limits<float>::denorm_min())}});
}

void match_row_norm(Rewriter& graph, const Node& node) {
  if (!node.is(ops::layer_norm) && !node.is(ops::rms_norm)) return;
  const Type x = graph.type(node.inputs[0]);
  const int64_t axis = checked_axis(node.attributes.integer("axis"), x.rank());
  const NamedAttributes attributes = {
      {"axis", axis}, {"epsilon", node.attributes.get("epsilon")}, {"centres", node.is(ops::layer_norm)}};
  const auto is_one_row = [&](ValueId input) {
    if (input == kAbsent) return true;
    const Type type = graph.type(input);
    return product(slice(type.shape, 0, std::max<int64_t>(type.rank() - (x.rank() - axis), 0))) == 1;
  };
  if (graph.supports(ops::fused_norm, graph.types(node.inputs), attributes) &&
      std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_one_row))
    graph.replace(node, ops::fused_norm, node.inputs, attributes);
}

}  // namespace

void fuse_norms(Graph& graph, const PassContext& context) { Rewriter(graph, context).apply(match_row_norm); }

void match_norm(Rewriter& graph, const Node& node) {
  if (node.is(ops::normalize)) return match_normalize(graph, node);
  if (node.is(ops::subtract)) return match_softmax(graph, node);
  if (node.is(ops::divide) || node.is(ops::real_divide)) {
    if (!match_scaling(graph, node, node.inputs[0], node.inputs[1], false)) match_softmax(graph, node);
    return;
  }
  const bool multiplies = node.is(ops::multiply);
  for (size_t side = 0; side < 2 && (multiplies || node.is(ops::add)); ++side) {
    if (multiplies && match_scaling(graph, node, node.inputs[side], node.inputs[1 - side], true)) return;
    if (absorb(graph, node, side, multiplies ? 1 : 2)) return;
  }
}

}  // namespace ndg::core
