// The CPU computes half types as float32. So a plan keeps them that way from node to node, and its layers apply.
#include "graph/passes/passes.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

class Widener {
 public:
  Widener(Graph& graph, Constants& constants) : graph_(graph), constants_(constants) {}

  // Each widened result is also rounded to what it was, for any reader that is left as it is.
  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (!gains(node)) {
        graph_.nodes.push_back(std::move(node));
        continue;
      }
      for (ValueId& input : node.inputs) input = is_half_value(input) ? widened(input, node) : input;
      const ValueId narrow = node.outputs[0];
      node.outputs[0] = wide_[narrow] = add_wide_value(narrow);
      graph_.nodes.push_back(node);
      add_cast(node.outputs[0], narrow, node);
    }
  }

 private:
  bool is_half_value(ValueId id) const { return id != kAbsent && is_half(*graph_.values[id].dtype); }

  bool gains(const Node& node) const {
    if (node.kind != Node::Kind::Op || node.outputs.size() != 1 || !is_half_value(node.outputs[0])) return false;
    const OpDecl& op = *node.op;
    if (op.behaviour == Behaviour::View || op.name == "concat") return wide_.contains(node.inputs[0]);
    const bool names_its_type = std::ranges::count(op.attribute_specs, "dtype", &AttributeSpec::name) > 0;
    const bool computes =
        op.is_expression() || op.name == "matrix_product" || op.name == "convolution" || op.name.ends_with("_pool");
    return computes && op.behaviour == Behaviour::Pure && !names_its_type &&
           std::ranges::any_of(node.inputs, [&](ValueId input) { return is_half_value(input); });
  }

  ValueId add_wide_value(ValueId narrow) {
    return graph_.add_value({.dtype = DType::Float32, .shape = graph_.values[narrow].shape});
  }

  Call cast_call(ValueId from, ValueId to) const {
    const OpDecl& cast = Registry::get().at("cast");
    return {
        cast, {graph_.values[from].type()}, Attributes(cast.attribute_specs, {{"dtype", *graph_.values[to].dtype}})};
  }

  void add_cast(ValueId from, ValueId to, const Node& namesake) {
    const Call call = cast_call(from, to);
    graph_.nodes.push_back({.name = namesake.name,
                            .inputs = {from},
                            .outputs = {to},
                            .op = &call.op(),
                            .attributes = Attributes(call),
                            .source_op = namesake.source_op});
  }

  ValueId widened(ValueId narrow, const Node& reader) {
    if (wide_.contains(narrow)) return wide_[narrow];
    const ValueId wide = wide_[narrow] = add_wide_value(narrow);
    if (const Value contents = graph_.values[narrow].contents; contents.is_present()) {
      ValueInfo& info = graph_.values[wide];
      info.role = ValueInfo::Role::Constant;
      info.contents = constants_.fold(cast_call(narrow, wide), {contents}, {info.type()}).front();
    } else {
      add_cast(narrow, wide, reader);
    }
    return wide;
  }

  Graph& graph_;
  Constants& constants_;
  std::unordered_map<ValueId, ValueId> wide_;
};

}  // namespace

void widen_halves(Graph& graph, Constants& constants) { Widener(graph, constants).run(); }

}  // namespace ndg::core
