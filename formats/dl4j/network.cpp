// This has what the layers build with. topology.cpp goes through them.
#include "formats/dl4j/network.h"

#include "graph/build/missing_ops.h"
#include "graph/custom/user_ops.h"
#include "graph/eager/dispatch.h"
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

using Role = ValueInfo::Role;

// ND4J's arrays count their elements in an int.
constexpr int64_t kMaxParameterSize = INT32_MAX;

// A user's attribute takes the setting of its name.
AttributeValue attribute_from(const Settings& instance, const AttributeSpec& spec) {
  switch (spec.type) {
    case AttributeType::Flag: return instance.flag(spec.name, false);
    case AttributeType::Integer: return instance.integer(spec.name);
    case AttributeType::Number: return instance.number(spec.name);
    case AttributeType::Integers: return instance.integers(spec.name);
    default: return instance.text(spec.name);
  }
}

}  // namespace

ValueId Network::add_value(const std::string& name, ValueInfo info) {
  info.name = names_.make(name);
  return graph.add_value(std::move(info));
}

ValueIds Network::call(std::string_view op, const ValueIds& given, const NamedAttributes& attributes, size_t outputs) {
  const OpDecl* own = dialect().find(op);
  const OpDecl& declaration = own != nullptr ? *own : Registry::get().at(op);
  Node node{.name = vertex,
            .inputs = given,
            .op = &declaration,
            .attributes = Attributes(declaration.attribute_specs, attributes)};
  while (!node.inputs.empty() && node.inputs.back() == kAbsent) node.inputs.pop_back();
  while (node.outputs.size() < outputs) node.outputs.push_back(add_value(fmt::format("{}/{}", vertex, op)));
  return graph.nodes.emplace_back(std::move(node)).outputs;
}

ValueId Network::call(std::string_view op, const ValueIds& given, const NamedAttributes& attributes) {
  return call(op, given, attributes, 1).front();
}

ValueId Network::call_on_mask(std::string_view op, const ValueIds& given, const NamedAttributes& attributes) {
  return given.front() != kAbsent ? call(op, given, attributes) : kAbsent;
}

ValueId Network::call_custom(const Settings& instance, const ValueIds& given) {
  const std::string name = simple_name(instance);
  const ValueId result = add_value(fmt::format("{}/{}", vertex, name));
  const OpDecl* op = users_op_for(instance);
  if (op == nullptr) {
    const std::string reason = fmt::format("unknown op '{}', for the class {}", name, instance.class_name());
    graph.nodes.push_back(missing_node(vertex, name, reason, given, {result}));
    return result;
  }
  NamedAttributes attributes;
  for (const AttributeSpec& spec : op->attribute_specs) {
    if (instance.has(spec.name)) attributes.emplace_back(spec.name, attribute_from(instance, spec));
  }
  hold_op_of(graph.nodes.emplace_back(Node{.name = vertex,
                                           .inputs = given,
                                           .outputs = {result},
                                           .op = op,
                                           .attributes = Attributes(op->attribute_specs, attributes)}));
  return result;
}

ValueId Network::parameter(const Settings& layer, Parameter wanted) {
  int64_t count = 1;
  for (const int64_t size : wanted.shape) {
    require(size > 0 && size <= kMaxParameterSize / count && wanted.shape.size() <= kMaxRank,
            "the parameter '{}': expected 1 to {} elements, got the shape {}", wanted.key, kMaxParameterSize,
            wanted.shape);
    count *= size;
  }
  const Role role = wanted.kind == Parameter::Kind::Statistic ? Role::Constant : Role::Trainable;
  const ValueId id = add_value(prefix + wanted.key, {"", role, options.dtype, to_dims(wanted.shape)});
  parameters.push_back({std::move(wanted), id, layer, vertex, is_frozen, has_updater});
  return id;
}

ValueId Network::constant(const NDArray& contents, const std::string& name) {
  return add_value(name, {"", Role::Constant, contents.dtype(), to_dims(contents.shape()), contents});
}

ValueId Network::optional_input(const std::string& name, const NDArray& by_default, std::optional<Dims> shape) {
  const ValueId id = constant(by_default, name);
  optional[id] = std::move(shape);
  return id;
}

ValueId Network::mask_input(const std::string& name) {
  return optional_input(name + "_mask", array_of_scalars({1}, options.dtype, {}));
}

ValueId Network::initial_state(const std::string& key, int64_t units) {
  return optional_input(fmt::format("{}initial_{}", prefix, key), array_of_scalars({0}, options.dtype, {}),
                        Dims{kAnySize, units});
}

void Network::end_state(ValueId initial, const std::string& key, ValueId last) {
  graph.values[last].name = names_.make(fmt::format("{}final_{}", prefix, key));
  states_.emplace_back(initial, last);
}

ValueId Network::scaled(ValueId value, const std::map<size_t, Scaling>& scalings, size_t index, ValueId mask,
                        bool inverse) {
  const auto found = scalings.find(index);
  if (found == scalings.end()) return value;
  const Scaling& scaling = found->second;
  const auto held = [&](const NDArray& numbers, const char* key) {
    return constant(copy_of(numbers, compute_type(options.dtype), Device::cpu()), fmt::format("{}/{}", vertex, key));
  };
  value = call("Rescale", {value, held(scaling.offset, "offset"), held(scaling.range, "range")},
               {{"low", scaling.low}, {"high", scaling.high}, {"inverse", inverse}});
  if (mask != kAbsent && scaling.is_masked) value = call("Mask", {value, mask});
  return is_half(options.dtype) ? call("cast", {value}, {{"dtype", options.dtype}}) : value;
}

Flow Network::labels(std::optional<Dims> shape, std::optional<int64_t> time_axis) {
  // Class numbers and unscaled targets may be past the range of a half type.
  const ValueId id = add_value(vertex + "_labels", {"", Role::Input, compute_type(options.dtype), std::move(shape)});
  const ValueId mask = mask_input(vertex + "_labels");
  labels_[output.value()] = id;
  if (time_axis) {
    time_axes_[id] = time_axes_[mask] = *time_axis;
    has_labels_over_time_ = true;
  }
  return {scaled(id, options.normalizer.outputs, output.value(), kAbsent, false), mask};
}

void Network::add_loss(ValueId loss) {
  graph.values[loss].name = names_.make(vertex + "_loss");
  graph.losses.push_back(loss);
}

void Network::expect(const Flow& flow, const Dims& shape, bool is_exact) {
  for (const ValueId input : flow.of_same_rank) usual_ranks.emplace(input, shape.size());
  if (flow.input == kAbsent || !usual_shapes.try_emplace(flow.input, shape).second) return;
  if (is_exact) graph.values[flow.input].shape = shape;
  if (shape.size() != 3) time_axes_.erase(flow.input);
}

void Network::expect_sequences(const Flow& flow, int64_t features, bool channels_last) {
  if (channels_last && flow.input != kAbsent && !usual_shapes.contains(flow.input)) time_axes_[flow.input] = 1;
  expect(flow, channels_last ? Dims{kAnySize, kAnySize, features} : Dims{kAnySize, features, kAnySize});
}

void Network::expect_ids(const Flow& flow, int64_t count, bool over_time) {
  constexpr int64_t kWholeInFloat32 = 1 << 24;
  if (flow.input == kAbsent) return;
  expect(flow, {kAnySize, over_time ? kAnySize : 1}, false);
  graph.values[flow.input].dtype = count > kWholeInFloat32 ? DType::Float64 : compute_type(options.dtype);
  if (over_time) time_axes_[flow.input] = -1;
}

std::string simple_name(const Settings& instance) {
  return instance.class_name().substr(instance.class_name().find_last_of(".$") + 1);
}

const OpDecl* users_op_for(const Settings& instance) {
  std::string whole = instance.class_name();
  std::ranges::replace(whole, '$', '.');
  const OpDecl* op = find_users_op(whole);
  return op != nullptr ? op : find_users_op(simple_name(instance));
}

}  // namespace ndg::core::dl4j
