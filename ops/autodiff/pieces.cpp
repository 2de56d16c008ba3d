#include "ops/autodiff/pieces.h"

#include "ir/retrace.h"
#include "ir/sparse_call.h"
#include "ops/autodiff/derived_ops.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/autodiff/invariants.h"
#include "ops/compose.h"

namespace ndg::core {
namespace {

// Scattering costs several times as much as adding, for each element.
constexpr int64_t kMinShare = 8;

Var none(Builder& builder) { return full(builder, {DType::Bool, {}}, false); }

// Returns whether each element of the graph's one result is one of its first input's, and no gradient reaches another
// input.
bool only_selects(const Graph& graph) {
  constexpr std::array kSelecting = {ops::narrow,  ops::take,     ops::reshape,
                                     ops::permute, ops::identity, ops::contiguous};
  if (graph.outputs.size() != 1) return false;
  std::vector<bool> is_selected(graph.values.size());
  is_selected[graph.inputs.front()] = true;
  for (const Node* node : graph.nodes_leading_to(graph.outputs)) {
    if (std::ranges::none_of(node->uses(), [&](ValueId used) { return is_selected[used]; })) continue;
    if (std::ranges::none_of(kSelecting, [&](ops::Handle op) { return node->is(op); })) return false;
    is_selected[node->outputs.front()] = true;
  }
  return is_selected[graph.outputs.front()];
}

Var positions_of(const Var& x) { return reshape(count_to(x.builder(), product(x.shape())), x.shape()); }

// The forward op finds the positions by reading an array that holds each element's own. The result is absent unless the
// op selects a small piece.
Var positions_read(const OpDecl& op, Vars x, const Var& own_positions, const Call& call) {
  RuleKeeper apart;
  const Graph graph = apart.finish(apart.call(op, apart.inputs_like(x), call));
  const Dim count = product(x[0].shape());
  if (!only_selects(graph) || product(*graph.values[graph.outputs.front()].shape) * kMinShare > count) return {};
  x[0] = own_positions ? own_positions : positions_of(x[0]);
  std::erase_if(x, [](const Var& input) { return !input; });
  return retrace(x[0].builder(), graph, x, graph.outputs).front();
}

Vars trace_in_pieces(const Inputs& x, const Call& call) {
  const OpDecl& gradient = *call.op().source;
  const size_t inputs = forward_input_count(gradient);
  const auto is_real = [](const Var& value) { return value && is_floating(value.dtype()); };
  Vars own = x.all;
  own.resize(inputs);
  const size_t all = gradient.input_specs.size();
  const Var positions =
      is_real(x[0]) && is_real(x[inputs]) ? positions_read(*gradient.source, own, x[all], call) : Var();
  Vars operands = x.all;
  operands.resize(positions ? inputs : all);
  Vars results = x.builder.call(gradient, operands, call);
  results.push_back(positions ? positions : none(x.builder));
  results.push_back(positions ? x[inputs] : none(x.builder));
  return results;
}

Values run_whole(const SparseCall& at) {
  const OpDecl& gradient = *at.call.op().source;
  Values operands = at.inputs;
  operands.resize(gradient.input_specs.size());
  Values results = at.run(gradient, operands, at.call);
  results.insert(results.end(), 2, array_of_scalars({0}, DType::Bool, {}));
  return results;
}

// Says what may differ in a value from one step of a loop to the next.
enum class Change : uint8_t { Nothing, Elements, Shape };

Change change_in_results(const Node& node, const std::vector<Change>& changes) {
  Change change = node.is_random() ? Change::Elements : Change::Nothing;
  for (const ValueId used : node.uses()) change = std::max(change, changes[used]);
  const auto varies = [&](const AttributeInput& each) { return changes[each.input] != Change::Nothing; };
  const bool is_sized_by_data = node.kind != Node::Kind::Op || std::ranges::any_of(node.attribute_inputs, varies) ||
                                node.op->sizes_depend_on_data(node.attributes, node.inputs.size());
  return change != Change::Nothing && is_sized_by_data ? Change::Shape : change;
}

}  // namespace

const OpDecl& in_pieces(const OpDecl& gradient) {
  return derived_op(gradient, "pieces", gradient.input_specs.size() + 1, [&](OpDecl& derived) {
    derived.name = gradient.name;
    derived.composite(trace_in_pieces).on_sparse(run_whole);
  });
}

// A loop that has a gradient stacks what it carries, so those values keep their shapes.
std::map<ValueId, ValueId> lookups_in(const Node& loop) {
  const Region& region = loop.regions.front();
  const Graph& body = *region.graph;
  const ValueIds sources = sources_of(body);
  std::vector<Change> changes(body.values.size());
  std::map<ValueId, ValueId> captures;
  auto input = body.inputs.begin();
  for (size_t i = 0; i < loop.inputs.size(); ++i) changes[*input++] = Change::Elements;
  for (const ValueId outer : region.captures) captures[*input++] = outer;
  std::map<ValueId, ValueId> lookups;
  for (const Node& node : body.nodes) {
    const Change change = change_in_results(node, changes);
    for (const ValueId output : node.outputs) changes[output] = change;
    if (change != Change::Elements || node.op->is_expression() || node.inputs.empty() || node.inputs[0] == kAbsent)
      continue;
    if (const auto read = captures.find(sources[node.inputs[0]]); read != captures.end() && !node.outputs.empty())
      lookups[node.outputs[0]] = read->second;
  }
  return lookups;
}

Var number_positions(const Inputs& x, const Call& /*call*/) {
  return is_floating(x[0].dtype()) ? positions_of(x[0]) : none(x.builder);
}

Var scatter_pieces(const Inputs& x, const Call& /*call*/) {
  Vars positions;
  Vars gradients;
  for (size_t i = 1; i + 1 < x.all.size(); i += 2) {
    // A loop of no steps does not know the dtype of what it would have stacked.
    if (!is_floating(x[i + 1].dtype()) || product(x[i].shape()) == 0) continue;
    positions.push_back(flat(x[i]));
    gradients.push_back(flat(cast(x[i + 1], x[0].dtype())));
  }
  if (positions.empty()) return none(x.builder);
  const Var zeros = full(x.builder, {x[0].dtype(), {product(x[0].shape())}}, 0);
  return reshape(put(zeros, concat(positions, 0), concat(gradients, 0), "add"), x[0].shape());
}

}  // namespace ndg::core
