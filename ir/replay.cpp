#include "ir/replay.h"

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

class Replay {
 public:
  Replay(Builder& builder, const Graph& graph) : builder_(builder), graph_(graph), vars_(graph.values.size()) {}

  Vars run(const Vars& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) vars_[graph_.inputs[i]] = inputs[i];
    for (const Node* node : graph_.nodes_leading_to(graph_.outputs)) {
      const Vars results = call(*node, find(node->inputs));
      for (size_t i = 0; i < node->outputs.size(); ++i) vars_[node->outputs[i]] = results[i];
    }
    return find(graph_.outputs);
  }

 private:
  Vars find(const ValueIds& ids) {
    Vars found;
    for (const ValueId id : ids) {
      if (id != kAbsent && !vars_[id]) vars_[id] = builder_.constant(graph_.values[id].contents.dense());
      found.push_back(id != kAbsent ? vars_[id] : Var());
    }
    return found;
  }

  Builder::Body body_of(const Region& region) {
    return [this, &region, captured = find(region.captures)](Vars arguments) {
      arguments.insert(arguments.end(), captured.begin(), captured.end());
      return replay(builder_, *region.graph, arguments);
    };
  }

  Vars call(const Node& node, const Vars& inputs) {
    if (node.kind == Node::Kind::Op) return builder_.call(*node.op, inputs, node.attributes);
    const Builder::Body first = body_of(node.regions[0]);
    if (node.kind == Node::Kind::If) return builder_.branch(inputs[0], first, body_of(node.regions[1]));
    const auto sequences = inputs.begin() + node.carried;
    if (sequences != inputs.end()) return builder_.scan({inputs.begin(), sequences}, {sequences, inputs.end()}, first);
    if (node.outputs.size() > node.carried)
      fail(Status::Unsupported, "it has no gradient, as a composite cannot keep the steps of a loop of unknown length");
    return builder_.repeat_while(inputs, body_of(node.regions[1]), first);
  }

  Builder& builder_;
  const Graph& graph_;
  Vars vars_;
};

}  // namespace

Vars replay(Builder& builder, const Graph& graph, const Vars& inputs) { return Replay(builder, graph).run(inputs); }

}  // namespace ndg::core
