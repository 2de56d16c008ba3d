// The CPU computes half types as float32. So this pass keeps them that way from node to node, and the fused kernels
// then apply. A value is still rounded where that shows: on its way to a comparison, or if one of its readers would
// round it and another not.
#include "graph/backends/cpu/cpu_backend.h"
#include "graph/compiler/exactness.h"
#include "ops/registry.h"

namespace ndg::core::cpu_backend {
namespace {

class Upcaster {
 public:
  Upcaster(Graph& graph, Constants& constants) : graph_(graph), constants_(constants) {}

  // Each widened result is also rounded to what it was, for any reader that is left as it is.
  void run() {
    is_rounded_ = find_rounded_values();
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (!can_widen(node) || (only_moves(node) && !wide_.contains(node.inputs[0]))) {
        graph_.nodes.push_back(std::move(node));
        continue;
      }
      for (ValueId& input : node.inputs) input = is_half_value(input) ? widened(input, node) : input;
      const ValueId half = node.outputs[0];
      node.outputs[0] = add_wide_value(half);
      if (!is_rounded_[half]) wide_[half] = node.outputs[0];
      graph_.nodes.push_back(node);
      add_cast(node.outputs[0], half, node);
    }
  }

 private:
  bool is_half_value(ValueId id) const { return id != kAbsent && is_half(*graph_.values[id].dtype); }

  static bool only_moves(const Node& node) { return node.is_view() || node.is(ops::concat); }

  std::vector<bool> find_rounded_values() const {
    std::vector<bool> ends_as_half(graph_.values.size());
    std::vector<int> reads(graph_.values.size());
    const auto count_read = [&](ValueId id, bool as_half) {
      ++reads[id];
      if (as_half && is_half_value(id)) ends_as_half[id] = true;
    };
    for (const ValueId output : graph_.outputs) count_read(output, true);
    for (const Node& node : graph_.nodes) {
      // A concat stays half if its first part is.
      for (const ValueId used : node.uses()) count_read(used, !can_widen(node) || node.is(ops::concat));
    }
    ends_as_half = with_sources(graph_, std::move(ends_as_half));
    std::vector<bool> is_rounded = find_sensitive_values(graph_, Sensitivity::Jumps);
    for (size_t id = 0; id < reads.size(); ++id) is_rounded[id] = is_rounded[id] || (ends_as_half[id] && reads[id] > 1);
    return is_rounded;
  }

  bool can_widen(const Node& node) const {
    if (node.kind != Node::Kind::Op || node.outputs.size() != 1 || !is_half_value(node.outputs[0])) return false;
    const OpDecl& op = *node.op;
    if (only_moves(node)) return true;
    const bool names_its_type = op.has_attribute("dtype");
    const bool computes =
        op.is_expression() || (op.traits.precision != PrecisionClass::Declared && !op.traits.moves_data);
    return computes && op.behaviour == Behaviour::Pure && !names_its_type &&
           std::ranges::any_of(node.inputs, [&](ValueId input) { return is_half_value(input); });
  }

  ValueId add_wide_value(ValueId half) {
    return graph_.add_value({.dtype = DType::Float32, .shape = graph_.values[half].shape});
  }

  Call cast_call(ValueId from, ValueId to) const {
    const OpDecl& cast = declaration_of(ops::cast);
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

  // Returns nothing unless the constant comes from quantised weights, which can then stay small.
  std::optional<NDArray> dequantized_to_float32(const NDArray& half) {
    std::optional<Constants::Origin> origin = constants_.origin_of(half);
    if (!origin || origin->op->handle != ops::dequantize) return std::nullopt;
    origin->attributes.set(origin->attributes.index_of("dtype"), DType::Float32);
    InputTypes types;
    for (const Value& input : origin->inputs)
      types.push_back(input.is_present() ? std::optional(type_of(input)) : std::nullopt);
    const Values wide = constants_.fold({*origin->op, types, origin->attributes}, origin->inputs,
                                        {{DType::Float32, to_dims(origin->shape)}});
    return constants_.origin_of(wide.front().dense())
               ? std::optional(wide.front().dense().view(half.shape(), half.strides(), half.offset()))
               : std::nullopt;
  }

  ValueId widened(ValueId half, const Node& reader) {
    if (wide_.contains(half)) return wide_[half];
    const ValueId wide = wide_[half] = add_wide_value(half);
    if (const Value contents = graph_.values[half].contents; contents.is_present()) {
      ValueInfo& info = graph_.values[wide];
      info.role = ValueInfo::Role::Constant;
      const std::optional<NDArray> unrounded =
          is_rounded_[half] ? std::nullopt : dequantized_to_float32(contents.dense());
      info.contents =
          unrounded ? *unrounded : constants_.fold(cast_call(half, wide), {contents}, {info.type()}).front();
    } else {
      add_cast(half, wide, reader);
    }
    return wide;
  }

  Graph& graph_;
  Constants& constants_;
  std::vector<bool> is_rounded_;
  std::unordered_map<ValueId, ValueId> wide_;
};

}  // namespace

void upcast_halves(Graph& graph, const PassContext& context) {
  if (has_half_values(graph)) Upcaster(graph, context.constants).run();
}

}  // namespace ndg::core::cpu_backend
