// The CPU computes half types as float32. So a plan keeps them that way from node to node, and its layers apply. A
// value is still rounded where that shows: on its way to a comparison, or if one of its readers would round it and
// another not.
#include "graph/compiler/exactness.h"
#include "graph/compiler/passes/passes.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

class Widener {
 public:
  Widener(Graph& graph, Constants& constants) : graph_(graph), constants_(constants) {}

  // Each widened result is also rounded to what it was, for any reader that is left as it is.
  void run() {
    const std::vector<bool> is_rounded = find_rounded_values();
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (!can_widen(node) || (only_moves(node) && !wide_.contains(node.inputs[0]))) {
        graph_.nodes.push_back(std::move(node));
        continue;
      }
      for (ValueId& input : node.inputs) input = is_half_value(input) ? widened(input, node) : input;
      const ValueId narrow = node.outputs[0];
      node.outputs[0] = add_wide_value(narrow);
      if (!is_rounded[narrow]) wide_[narrow] = node.outputs[0];
      graph_.nodes.push_back(node);
      add_cast(node.outputs[0], narrow, node);
    }
  }

 private:
  bool is_half_value(ValueId id) const { return id != kAbsent && is_half(*graph_.values[id].dtype); }

  static bool only_moves(const Node& node) { return node.is_view() || is_op(node, "concat"); }

  std::vector<bool> find_rounded_values() const {
    std::vector<bool> ends_narrow(graph_.values.size());
    std::vector<int> reads(graph_.values.size());
    const auto count_read = [&](ValueId id, bool is_narrow) {
      ++reads[id];
      if (is_narrow && is_half_value(id)) ends_narrow[id] = true;
    };
    for (const ValueId output : graph_.outputs) count_read(output, true);
    for (const Node& node : graph_.nodes) {
      // A concat stays narrow if its first part is.
      for (const ValueId used : node.uses()) count_read(used, !can_widen(node) || is_op(node, "concat"));
    }
    ends_narrow = with_sources(graph_, std::move(ends_narrow));
    std::vector<bool> is_rounded = find_sensitive_values(graph_, Sensitivity::Jumps);
    for (size_t id = 0; id < reads.size(); ++id) is_rounded[id] = is_rounded[id] || (ends_narrow[id] && reads[id] > 1);
    return is_rounded;
  }

  bool can_widen(const Node& node) const {
    if (node.kind != Node::Kind::Op || node.outputs.size() != 1 || !is_half_value(node.outputs[0])) return false;
    const OpDecl& op = *node.op;
    if (only_moves(node)) return true;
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

void widen_halves(Graph& graph, Constants& constants) {
  if (has_half_values(graph)) Widener(graph, constants).run();
}

}  // namespace ndg::core
