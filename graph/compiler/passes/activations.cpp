// This pattern finds the activations that exporters write out as x times a gate, with their factors in any order.
#include <numbers>

#include "graph/compiler/passes/passes.h"

namespace ndg::core {
namespace {

using Cubic = std::array<double, 4>;  // The constant coefficient comes first.

std::optional<Cubic> times(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

// Returns a value as a polynomial in x. Terms of one degree are not collected, since they may cancel as they are
// written.
std::optional<Cubic> as_cubic(const Rewriter& graph, ValueId value, ValueId x, int depth = 0) {
  constexpr int kMaxDepth = 8;
  if (value == x) return Cubic{0, 1};
  if (depth > kMaxDepth) return std::nullopt;
  if (const auto [inner, factor] = graph.without_factor(value, x); inner != value) {
    const std::optional<Cubic> a = as_cubic(graph, inner, x, depth + 1);
    return a ? times(*a, {factor}) : std::nullopt;
  }
  for (const ops::Handle op : {ops::add_scalar, ops::square, ops::cube, ops::multiply, ops::add}) {
    const Node* node = graph.producer(value, op);
    std::optional<Cubic> a = node != nullptr ? as_cubic(graph, node->inputs[0], x, depth + 1) : std::nullopt;
    if (!a) continue;
    if (op == ops::square) return times(*a, *a);
    const std::optional<Cubic> b = op == ops::add_scalar ? Cubic{node->attributes.number("scalar")}
                                   : op == ops::cube     ? times(*a, *a)
                                                         : as_cubic(graph, node->inputs[1], x, depth + 1);
    if (!b) return std::nullopt;
    if (op == ops::cube || op == ops::multiply) return times(*a, *b);
    if (!std::ranges::equal(*a, *b, [](double left, double right) { return left == 0 || right == 0; })) break;
    std::ranges::transform(*a, *b, a->begin(), std::plus<>());
    return a;
  }
  return std::nullopt;
}

struct Gate {
  ops::Handle op;
  double factor;  // x times the gate, times this, gives the op.
};

std::optional<Gate> recognise_gate(const Rewriter& graph, ValueId gate, ValueId x) {
  constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const auto agree = [&](double value, double expected) { return is_near(value, expected, graph.type(x).dtype); };
  const auto is_function = [&](ValueId value, ops::Handle op, const Cubic& expected) {
    const Node* node = graph.producer(value, op);
    const std::optional<Cubic> argument = node != nullptr ? as_cubic(graph, node->inputs[0], x) : std::nullopt;
    return argument && std::ranges::equal(*argument, expected, agree);
  };
  if (is_function(gate, ops::sigmoid, {0, 1})) return Gate{ops::swish, 1};
  if (is_function(gate, ops::clip, {0.5, 1.0 / 6})) {
    const Node& clip = *graph.producer(gate, ops::clip);
    if (clip.inputs.size() == 1 && clip.attributes.number("low") == 0 && clip.attributes.number("high") == 1)
      return Gate{ops::hard_swish, 1};
  }
  const Node* shift = graph.producer(gate, ops::add_scalar);
  if (shift == nullptr) return std::nullopt;
  const auto [function, height] = graph.without_factor(shift->inputs[0]);
  if (!agree(shift->attributes.number("scalar"), height)) return std::nullopt;
  if (is_function(function, ops::erf, {0, 1 / std::numbers::sqrt2})) return Gate{ops::gelu_erf, 0.5 / height};
  if (is_function(function, ops::tanh, {0, kTanhScale, 0, kTanhScale * 0.044715}))
    return Gate{ops::gelu_tanh, 0.5 / height};
  return std::nullopt;
}

// x may itself be a multiple of something, so each step down its side is tried.
bool match_gated(Rewriter& graph, const Node& node, ValueId x, ValueId gated_by, double factor) {
  const auto [gate, gate_factor] = graph.without_factor(gated_by);
  // A gate that has another reader, such as a gradient, would be computed twice.
  if (graph.readers(gated_by) > 1) return false;
  const DType dtype = graph.type(node.outputs[0]).dtype;
  for (ValueId base = x; graph.type(base).dtype == dtype;) {
    const auto [reached, own_factor] = graph.without_factor(x, base);
    if (reached != base) break;
    if (const std::optional<Gate> found = recognise_gate(graph, gate, base);
        found && is_near(factor * gate_factor * own_factor, found->factor, dtype)) {
      graph.replace(node, found->op, {base});
      return true;
    }
    const Node* step = graph.producer(base, ops::multiply_scalar);
    if (step == nullptr) step = graph.producer(base, ops::divide_scalar);
    if (step == nullptr) break;
    base = step->inputs[0];
  }
  return false;
}

}  // namespace

void match_activation(Rewriter& graph, const Node& node) {
  if (!is_floating(graph.type(node.outputs[0]).dtype)) return;
  const auto [whole, factor] = graph.without_factor(node.outputs[0]);
  if (const Node* product = graph.producer(whole, ops::multiply)) {
    const ValueIds sides = product->inputs;
    if (!match_gated(graph, node, sides[0], sides[1], factor)) match_gated(graph, node, sides[1], sides[0], factor);
  }
}

}  // namespace ndg::core
