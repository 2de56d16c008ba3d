#include "formats/rounding/rounded_weights.h"

#include <set>

#include "formats/rounding/weight_uses.h"
#include "graph/runtime/model.h"
#include "ops/core/quantized.h"

namespace ndg::core {
namespace {

constexpr int64_t kMinCount = 4096;
constexpr int64_t kBlockSize = 32;

Values computed(const NDArray& weight, const std::function<Vars(const Var&)>& body) {
  Builder builder;
  const Var input = builder.input(type_of(weight));
  const Model model(builder.finish(body(cast(input, DType::Float32))), {});
  return model.compute({weight}, model.graph().outputs);
}

// A weight that holds an infinity, a NaN or more than a half type can is left as it is.
bool fits(const NDArray& weight, DType dtype) {
  const Values largest =
      computed(weight, [](const Var& x) { return Vars{invoke(ops::reduce_max, {invoke("abs", {x})})}; });
  const double limit = is_half(dtype) ? info_of(dtype).max_finite : info_of(weight.dtype()).max_finite / 2;
  return scalars_of(largest.front().dense()).front().to_double() <= limit;
}

// The scale is kept in the weight's dtype, as ONNX wants it, and so is rounded before the codes are found. It is a
// normal number there even if all the weights are 0.
Var scale_for(const Var& range, int64_t steps, DType dtype) {
  const Var exact = invoke(ops::divide_scalar, {range}, {{"scalar", steps}});
  return cast(invoke(ops::max_scalar, {exact}, {{"scalar", info_of(dtype).min_normal}}), dtype);
}

// These are the inputs and attributes of the node that gives the weight back.
struct Rounded {
  ops::Handle op;
  Values parts;
  NamedAttributes attributes;
};

// Each channel's largest weight becomes 127 or -127.
Rounded as_int8(const NDArray& weight, int64_t channel_axis) {
  const auto body = [&](const Var& x) {
    Axes others = all_axes(x.rank());
    others.erase(others.begin() + channel_axis);
    const Var scale = scale_for(reduce("reduce_max", invoke("abs", {x}), others), 127, weight.dtype());
    const Var spread = along_axis(cast(scale, DType::Float32), channel_axis, x.rank());
    return Vars{quantize_to_bytes(x, spread, full(x.builder(), {DType::Int8, {}}, 0)), scale};
  };
  return {ops::dequantize, computed(weight, body), {{"axis", channel_axis}}};
}

// The 16 codes of each block span its range, which is widened to hold 0.
Rounded as_int4(const NDArray& weight, int64_t depth_axis) {
  const auto body = [&](const Var& x) {
    const Dim blocks = divide_up(x.size(depth_axis), kBlockSize);
    const Var padded = pad_axis(x, depth_axis, 0, blocks * kBlockSize - x.size(depth_axis));
    const Var split = with_axis_split(padded, depth_axis, {blocks, kBlockSize});
    const Var low = invoke(ops::min_scalar, {reduce("reduce_min", split, {depth_axis + 1}, true)}, {{"scalar", 0}});
    const Var high = invoke("relu", {reduce("reduce_max", split, {depth_axis + 1}, true)});
    const Var scale = scale_for(high - low, 15, weight.dtype());
    const auto nibbles = [&](const Var& real, const Var& zero_point) {
      return invoke(ops::min_scalar, {quantize_to_bytes(real, cast(scale, DType::Float32), zero_point)},
                    {{"scalar", 15}});
    };
    const Var zero_point = nibbles(0.0 - low, full(x.builder(), {DType::UInt8, {}}, 0));
    const Var codes = narrow(reshape(nibbles(split, zero_point), padded.shape()), depth_axis, 0, x.size(depth_axis));
    const Var pairs = with_axis_split(codes, 1, {x.size(1) / 2, 2});
    return Vars{pick(pairs, 2, 0) + pick(pairs, 2, 1) * 16, pick(scale, depth_axis + 1, 0),
                pick(zero_point, depth_axis + 1, 0)};
  };
  return {ops::dequantize, computed(weight, body), {{"axis", depth_axis}, {"block_size", kBlockSize}, {"bits", 4}}};
}

Rounded rounded(const NDArray& weight, const WeightUse& use, DType dtype) {
  if (is_half(dtype))
    return {
        ops::cast, computed(weight, [&](const Var& x) { return Vars{cast(x, dtype)}; }), {{"dtype", weight.dtype()}}};
  const bool suits_blocks = !use.is_convolution && weight.rank() == 2 && weight.shape()[1] % 2 == 0;
  return dtype == DType::Int4 && suits_blocks ? as_int4(weight, 1 - use.channel_axis)
                                              : as_int8(weight, use.channel_axis);
}

// The weight keeps its name, as the result of the new node.
Node widening_node(Graph& graph, ValueId id, const Rounded& small, std::set<std::string>& names) {
  constexpr std::array kSuffixes = {"_rounded", "_scale", "_zero_point"};
  const auto new_name = [&](const char* suffix) {
    std::string name = graph.values[id].name + suffix;
    while (!names.insert(name).second) name += '_';
    return name;
  };
  const OpDecl& op = declaration_of(small.op);
  Node node{.name = new_name("_widened"),
            .outputs = {id},
            .op = &op,
            .attributes = Attributes(op.attribute_specs, small.attributes)};
  for (const Value& part : small.parts) {
    node.inputs.push_back(graph.add_value({.name = new_name(kSuffixes.at(node.inputs.size())),
                                           .role = ValueInfo::Role::Constant,
                                           .dtype = part.dtype(),
                                           .shape = to_dims(part.shape()),
                                           .contents = part}));
  }
  graph.values[id].role = ValueInfo::Role::Computed;
  graph.values[id].contents = {};
  std::erase_if(graph.updater_states, [&](const UpdaterState& state) { return state.weight == graph.values[id].name; });
  return node;
}

}  // namespace

DType parse_weight_dtype(std::string_view name) {
  const std::optional<DType> dtype = dtype_from_name(name);
  require(dtype && (dtype == DType::Int8 || dtype == DType::Int4 || is_half(*dtype)),
          "weights: expected 'int8', 'int4', 'float16' or 'bfloat16', got '{}'", name);
  return *dtype;
}

Graph with_rounded_weights(Graph graph, DType dtype) {
  ValueIds large;
  std::set<std::string> names;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Value& contents = graph.values[id].contents;
    names.insert(graph.values[id].name);
    if (!contents.is_dense() || contents.dense().rank() < 2 || contents.dense().count() < kMinCount) continue;
    if (contents.dtype() == DType::Float32 || (is_half(contents.dtype()) && !is_half(dtype))) large.push_back(id);
  }
  for (const Node& node : graph.nodes) names.insert(node.name);
  std::vector<Node> added;
  for (const auto& [id, use] : find_weight_uses(graph, large)) {
    const NDArray weight = graph.values[id].contents.dense();
    if (fits(weight, dtype)) added.push_back(widening_node(graph, id, rounded(weight, use, dtype), names));
  }
  graph.nodes.insert(graph.nodes.begin(), added.begin(), added.end());
  trim_host_memory();
  return graph;
}

}  // namespace ndg::core
