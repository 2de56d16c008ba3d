#include "ops/gradients/pieces.h"

#include "ir/replay.h"
#include "ir/sparse_call.h"
#include "ops/compose.h"
#include "ops/gradients/derived_ops.h"
#include "ops/gradients/gradient_ops.h"

namespace ndg::core {
namespace {

// Scattering costs several times as much as adding, for each element.
constexpr int64_t kSmallestShare = 8;

Var none(Builder& builder) { return full(builder, {DType::Bool, {}}, false); }

// Whether each element of the graph's one result is one of its first input's, and no gradient reaches another input.
bool only_selects(const Graph& graph) {
  constexpr std::array<std::string_view, 6> kSelecting = {"narrow",  "take",     "reshape",
                                                          "permute", "identity", "contiguous"};
  if (graph.outputs.size() != 1) return false;
  std::vector<bool> is_selected(graph.values.size());
  is_selected[graph.inputs.front()] = true;
  for (const Node* node : graph.nodes_leading_to(graph.outputs)) {
    if (std::ranges::none_of(node->uses(), [&](ValueId used) { return is_selected[used]; })) continue;
    if (std::ranges::count(kSelecting, node->op_name()) == 0) return false;
    is_selected[node->outputs.front()] = true;
  }
  return is_selected[graph.outputs.front()];
}

// The forward op reads them from an array that holds each element's own place. Absent if it selects no small piece.
Var places_read(const OpDecl& op, Vars x, const Call& call) {
  RuleKeeper apart;
  const Graph graph = apart.finish(apart.call(op, apart.inputs_like(x), call));
  const Dim count = product(x[0].shape());
  if (!only_selects(graph) || product(*graph.values[graph.outputs.front()].shape) * kSmallestShare > count) return {};
  x[0] = reshape(count_to(x[0].builder(), count), x[0].shape());
  std::erase_if(x, [](const Var& input) { return !input; });
  return replay(x[0].builder(), graph, x, graph.outputs).front();
}

Vars trace_in_pieces(const Inputs& x, const Call& call) {
  const OpDecl& gradient = *call.op().source;
  const size_t inputs = forward_input_count(gradient);
  const auto is_real = [](const Var& value) { return value && is_floating(value.dtype()); };
  Vars own = x.all;
  own.resize(inputs);
  const Var places = is_real(x[0]) && is_real(x[inputs]) ? places_read(*gradient.source, own, call) : Var();
  Vars operands = x.all;
  if (places) operands.resize(inputs);
  Vars results = x.builder.call(gradient, operands, call);
  results.push_back(places ? flat(places) : none(x.builder));
  results.push_back(places ? flat(cast(x[inputs], x[0].dtype())) : none(x.builder));
  return results;
}

Values run_whole(const SparseCall& at) {
  Values results = at.run(*at.call.op().source, at.inputs, at.call);
  results.insert(results.end(), 2, array_of_scalars({0}, DType::Bool, {}));
  return results;
}

}  // namespace

const OpDecl& in_pieces(const OpDecl& gradient) {
  return derived_op(gradient, "pieces", gradient.input_specs.size(), [&](OpDecl& derived) {
    derived.name = gradient.name;
    derived.composite(trace_in_pieces).on_sparse(run_whole);
  });
}

Var scatter_pieces(const Inputs& x, const Call& /*call*/) {
  Vars places;
  Vars gradients;
  for (size_t i = 1; i + 1 < x.all.size(); i += 2) {
    if (!is_floating(x[i + 1].dtype())) continue;
    places.push_back(x[i]);
    gradients.push_back(x[i + 1]);
  }
  if (places.empty()) return none(x.builder);
  const Var zeros = full(x.builder, {x[0].dtype(), {product(x[0].shape())}}, 0);
  return reshape(put(zeros, concat(places, 0), concat(gradients, 0), "add"), x[0].shape());
}

}  // namespace ndg::core
