#include "ir/retrace.h"

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

class Retracer {
 public:
  Retracer(Builder& builder, const Graph& graph, const Vars& inputs, const SizeReader& read_sizes)
      : builder_(builder), graph_(graph), inputs_(inputs), read_sizes_(read_sizes), vars_(graph.values.size()) {}

  Vars run(const ValueIds& wanted) {
    require(inputs_.size() == graph_.inputs.size(), "expected {} inputs, got {}", graph_.inputs.size(), inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) vars_[graph_.inputs[i]] = inputs_[i];
    for (const Node* node : graph_.nodes_leading_to(wanted)) {
      const auto make = [&] { return call(*node, find(node->inputs)); };
      const Vars results = node->name.empty() ? make() : with_context([&] { return node->op_name(); }, make);
      require(results.size() == node->outputs.size(), "{}: expected {} results, got {}", node->op_name(),
              node->outputs.size(), results.size());
      for (size_t i = 0; i < node->outputs.size(); ++i) vars_[node->outputs[i]] = results[i];
    }
    return find(wanted);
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
      return retrace(builder_, *region.graph, arguments, region.graph->outputs, read_sizes_);
    };
  }

  Attributes attributes_of(const Node& node) const {
    Attributes attributes = node.attributes;
    for (const auto& [attribute, input] : node.attribute_inputs) {
      if (const Value& contents = graph_.values[input].contents; contents.is_present()) {
        attributes.read(attribute, contents.dense());
      } else {
        attributes.set(attribute, read_sizes_(graph_, inputs_, input));
      }
    }
    return attributes;
  }

  Vars call(const Node& node, const Vars& inputs) {
    if (node.kind == Node::Kind::Op) return builder_.call(*node.op, inputs, attributes_of(node));
    const Builder::Body first = body_of(node.regions[0]);
    if (node.kind == Node::Kind::If) return builder_.branch(inputs[0], first, body_of(node.regions[1]));
    const auto sequences = inputs.begin() + node.carried;
    if (sequences != inputs.end()) return builder_.scan({inputs.begin(), sequences}, {sequences, inputs.end()}, first);
    if (node.outputs.size() > node.carried)
      fail(Status::Unsupported,
           "a loop that runs until a condition fails has no gradient inside a composite, since the number of steps to "
           "keep is unknown");
    return builder_.repeat_while(inputs, body_of(node.regions[1]), first);
  }

  Builder& builder_;
  const Graph& graph_;
  const Vars& inputs_;
  const SizeReader& read_sizes_;
  Vars vars_;
};

}  // namespace

Vars retrace(Builder& builder, const Graph& graph, const Vars& inputs, const ValueIds& wanted,
             const SizeReader& read_sizes) {
  return Retracer(builder, graph, inputs, read_sizes).run(wanted);
}

}  // namespace ndg::core
