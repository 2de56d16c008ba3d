#include "ops/autodiff/block_gradients.h"

#include "ops/autodiff/derived_ops.h"
#include "ops/core/handles.h"
#include "ops/sparse/support.h"

namespace ndg::core {
namespace {

// Runs a gradient's trace, all but its last step, whose result would be mostly zeros.
class BlockEvaluator {
 public:
  BlockEvaluator(const SparseCall& at, const Graph& graph)
      : at_(at), on_(at.device), graph_(graph), values_(graph.values.size()), producers_(graph.values.size()) {
    for (auto id = graph.inputs.begin(); const Value& input : at.inputs) {
      if (input.is_present()) values_[*id++] = input;
    }
    for (const Node& node : graph.nodes) {
      for (const ValueId output : node.outputs) producers_[output] = &node;
    }
  }

  Value blocks(ValueId id) {
    const Node* node = producers_[id];
    if (node == nullptr || graph_.values[id].type().rank() != 2) return plain(id);
    if (node->is(ops::put) && adds_to_zeros(*node)) return added_lines(*node);
    const bool passes_blocks_on = node->is(ops::permute) || node->is(ops::cast) || node->is(ops::add);
    if (!passes_blocks_on && !node->is(ops::matrix_product)) return plain(id);
    Values inputs;
    for (const ValueId input : node->inputs) inputs.push_back(passes_blocks_on ? blocks(input) : plain(input));
    if (!passes_blocks_on && inputs[0].is_sparse() != inputs[1].is_sparse())
      return product_in_blocks(on_, inputs[0], inputs[1]);
    return at_.run(*node->op, inputs, node->attributes).front();
  }

 private:
  Value plain(ValueId id) {
    if (id == kAbsent) return {};
    const auto found = [&](ValueId each) {
      return each == kAbsent ? Value() : values_[each].is_present() ? values_[each] : graph_.values[each].contents;
    };
    for (const Node* node : graph_.nodes_leading_to({id})) {
      if (values_[node->outputs.front()].is_present()) continue;
      Values inputs;
      for (const ValueId input : node->inputs) inputs.push_back(found(input));
      const Values results = at_.run(*node->op, inputs, node->attributes);
      for (size_t i = 0; i < node->outputs.size(); ++i) values_[node->outputs[i]] = results[i];
    }
    return found(id);
  }

  bool adds_to_zeros(const Node& put) const {
    const Node* target = producers_[put.inputs[0]];
    return put.attributes.text("combine") == "add" && target != nullptr && target->is(ops::fill) &&
           target->inputs.empty() && target->attributes.number("value") == 0;
  }

  // Looking the lines up checks them, and counts negative ones from the end.
  SparseMatrix added_lines(const Node& put) {
    const Shape shape = to_shape(graph_.values[put.outputs[0]].type().shape);
    const int64_t axis = checked_axis(put.attributes.integer("axis"), 2);
    const NDArray lines = on_.take(on_.sequence(shape[axis]), on_.flat(plain(put.inputs[1]).dense()));
    const NDArray updates = on_.flat(as_dense(on_, plain(put.inputs[2])));
    const int64_t length = shape[1 - axis];
    const NDArray values = axis == 0 ? sparse::shaped(updates, {lines.count(), length})
                                     : sparse::shaped(updates, {length, lines.count()}).permute({1, 0});
    return sparse::from_keys(on_, {axis, true}, shape, lines, values);
  }

  const SparseCall& at_;
  ArrayMath on_;
  const Graph& graph_;
  std::vector<Value> values_;
  std::vector<const Node*> producers_;
};

Values run_in_blocks(const SparseCall& at) {
  const OpDecl& gradient = *at.call.op().source;
  if (gradient.needs_size_from_data(at.call, at.inputs.size())) return at.run(gradient, at.inputs, at.call);
  Builder builder;
  Vars inputs;
  for (const Value& input : at.inputs) inputs.push_back(input.is_present() ? builder.input(type_of(input)) : Var());
  const Graph graph = builder.finish(builder.call(gradient, inputs, at.call));
  if (std::ranges::count(graph.nodes, Node::Kind::Op, &Node::kind) < std::ssize(graph.nodes))
    return at.run(gradient, at.inputs, at.call);
  return {BlockEvaluator(at, graph).blocks(graph.outputs.front())};
}

}  // namespace

const OpDecl& in_blocks(const OpDecl& gradient) {
  return derived_op(gradient, "blocks", gradient.input_specs.size(), [&](OpDecl& derived) {
    derived.name = gradient.name;
    derived.only_sparse(run_in_blocks);
  });
}

}  // namespace ndg::core
