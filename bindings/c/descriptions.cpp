#include "bindings/c/descriptions.h"

#include <map>

#include "bindings/c/value_descriptions.h"
#include "checks/samples.h"
#include "graph/build/missing_ops.h"
#include "graph/custom/user_ops.h"
#include "libnd4j/json.h"
#include "libnd4j/turn.h"
#include "ops/autodiff/gradient_ops.h"

namespace ndg::core {
namespace {

using Json = nlohmann::ordered_json;

// Names in files need not be valid UTF-8.
std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

template <typename Range, typename Describe>
Json list_of(const Range& items, const Describe& describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

template <typename Enum>
std::string_view name_in(std::initializer_list<std::string_view> names, Enum value) {
  return names.begin()[static_cast<size_t>(value)];
}

Json describe_attribute_value(const AttributeValue& value) {
  switch (value.type()) {
    case AttributeType::Flag: return value.as<bool>();
    case AttributeType::Integer: return value.as<Dim>().value();
    case AttributeType::Number:
      return value.as<Scalar>().is_floating() ? Json(value.as<Scalar>().to_double())
                                              : Json(value.as<Scalar>().to_int64());
    case AttributeType::Integers: return list_of(value.as<Dims>(), [](const Dim& size) { return size.value(); });
    case AttributeType::DType: return format_as(value.as<DType>());
    case AttributeType::Text: return value.as<std::string>();
    case AttributeType::Numbers: return value.as<std::vector<double>>();
    default: return nullptr;
  }
}

std::string describe_position(const Nd4jPosition& position) {
  const std::string_view list = name_in({"iargs", "targs", "bargs", "dargs"}, position.list);
  if (position.count == 1) return fmt::format("{}[{}]", list, position.first);
  return fmt::format("{}[{}:{}]", list, position.first,
                     position.count == Nd4jPosition::kRest ? "" : std::to_string(position.first + position.count));
}

Json describe_attribute(const AttributeSpec& spec) {
  return {{"name", spec.name},
          {"type", format_as(spec.type)},
          {"required", spec.is_required()},
          {"default", describe_attribute_value(spec.default_value)},
          {"nd4j", list_of(spec.positions, describe_position)},
          {"input", spec.input >= 0 ? Json(spec.input) : Json()}};
}

Json describe_input(const InputSpec& spec) {
  return {{"name", spec.name},
          {"types",
           name_in({"any", "numeric", "floating", "integer", "text", "numeric", "list", "map", "any"}, spec.types)},
          {"arity", name_in({"one", "optional", "variadic"}, spec.arity)}};
}

size_t count_results(const OpDecl& op, const Sample& sample) {
  const checks::SampleCall call = checks::make_call(op, sample);
  const Attributes attributes(op.attribute_specs, call.attributes);
  if (call.sizes_depend_on_data()) return run_op(op, call.inputs, attributes, {}).size();
  Builder builder;
  return builder.call(op, checks::inputs_on(builder, call), attributes).size();
}

bool has_one_result(const OpDecl& op) {
  return std::ranges::all_of(op.samples, [&](const Sample& sample) { return count_results(op, sample) == 1; });
}

Json describe_op(const OpDecl* op) {
  // A user's op is not traced here, since its code may ask for its own description.
  const UserOp* user = user_op_behind(*op);
  // The list is built separately, since GCC, as it unwinds, destroys a conditional's braced list after that list's
  // scope has ended.
  Json devices = Json::array({"cpu"});
  if (!op->is_host_work()) devices.push_back("cuda");
  return {{"name", op->name},
          {"aliases", op->aliases},
          {"dialect", op->dialect.empty() ? std::string_view("user") : op->dialect},
          {"family", op->family},
          {"devices", devices},
          {"differentiable", user != nullptr ? user->body || user->gradient : is_differentiable(*op)},
          {"kind", name_in({"expression", "composite", "kernel", "view", "list", "sparse"}, op->body.index())},
          {"behaviour", name_in({"pure", "random", "effect", "view"}, op->behaviour)},
          {"one_result", user != nullptr ? Json() : Json(has_one_result(*op))},
          {"doc", op->doc},
          {"inputs", list_of(op->input_specs, describe_input)},
          {"attributes", list_of(op->attribute_specs, describe_attribute)}};
}

Json describe_value(const ValueInfo& info) {
  const ValueDescription value = description_of(info);
  Json shape;
  if (value.shape) {
    shape = list_of(all_axes(std::ssize(*value.shape)), [&](int64_t axis) {
      const int64_t size = (*value.shape)[axis];
      return size == kAnySize ? Json(value.size_names[axis]) : Json(size);
    });
  }
  Json described = {
      {"name", value.name}, {"dtype", value.dtype ? Json(format_as(*value.dtype)) : Json()}, {"shape", shape}};
  if (value.kind != NDG_TENSOR)
    described["kind"] = name_in({"sequence", "map", "map_sequence"}, value.kind - NDG_SEQUENCE);
  if (value.key_dtype) described["key_dtype"] = format_as(*value.key_dtype);
  if (value.is_optional) described["optional"] = true;
  return described;
}

Json describe_metadata(const Metadata& metadata) {
  Json opsets = Json::object();
  for (const auto& [domain, version] : metadata.opsets) opsets[domain.empty() ? "ai.onnx" : domain] = version;
  return {{"producer", metadata.producer},
          {"producer_version", metadata.producer_version},
          {"opsets", opsets},
          {"metadata_props", std::map(metadata.properties.rbegin(), metadata.properties.rend())}};
}

}  // namespace

// Describing a built-in op traces its samples, so the text is cached.
std::string describe_ops(const std::vector<const OpDecl*>& ops) {
  static auto* const built_in = new std::map<const OpDecl*, std::string>;
  const Turn turn(built_in);
  std::vector<std::string> texts;
  for (const OpDecl* op : ops) {
    const auto known = built_in->find(op);
    texts.push_back(known != built_in->end() ? known->second : describe_op_as_text(*op));
    if (user_op_behind(*op) == nullptr) built_in->try_emplace(op, texts.back());
  }
  return fmt::format("[{}]", fmt::join(texts, ","));
}

std::string describe_op_as_text(const OpDecl& op) { return to_text(describe_op(&op)); }

std::string describe_value_as_text(const ValueInfo& value) { return to_text(describe_value(value)); }

std::string describe_graph(const Graph& graph, const systemml::Files& files) {
  const auto value = [&](ValueId id) { return describe_value(graph.values[id]); };
  const auto name = [&](ValueId id) { return graph.values[id].name; };
  Json variables = Json::array();
  for (const ValueInfo& each : graph.values) {
    if (each.contents.is_present())
      variables.emplace_back(describe_value(each))["trainable"] = each.role == ValueInfo::Role::Trainable;
  }
  const auto node = [&](const Node& each) -> Json {
    return {{"name", each.name},
            {"op", saved_op_name(each)},
            {"inputs", list_of(each.uses(), name)},
            {"outputs", list_of(each.outputs, name)}};
  };
  const auto transfer = [](const systemml::Transfer& each) -> Json {
    return {{"name", each.value}, {"path", each.file.path.string()}};
  };
  const auto missing = [](const MissingOp& each) -> Json {
    return {{"reason", each.reason}, {"nodes", each.nodes}, {"first", each.first_node}};
  };
  return to_text({{"inputs", list_of(graph.inputs, value)},
                  {"outputs", list_of(graph.outputs, value)},
                  {"losses", list_of(graph.losses, name)},
                  {"variables", variables},
                  {"nodes", list_of(graph.nodes, node)},
                  {"unsupported", list_of(missing_ops(graph), missing)},
                  {"metadata", graph.metadata ? describe_metadata(*graph.metadata) : Json()},
                  {"reads", list_of(files.reads, transfer)},
                  {"writes", list_of(files.writes, transfer)},
                  {"printed", files.prints ? Json(systemml::kPrinted) : Json()}});
}

std::string describe_profile(const Profile& profile) {
  const auto event = [](const Profile::Event& each) -> Json {
    using Microseconds = std::chrono::duration<double, std::micro>;
    return {{"name", each.node.empty() ? each.op : each.node},
            {"cat", each.op},
            {"ph", "X"},
            {"ts", Microseconds(each.start).count()},
            {"dur", Microseconds(each.duration).count()},
            {"pid", 0},
            {"tid", 0},
            {"args",
             {{"op", each.op}, {"kernel", each.kernel}, {"results", fmt::to_string(fmt::join(each.results, " "))}}}};
  };
  const auto node = [](const Profile::Outline& each) -> Json {
    return {{"name", each.name}, {"op", each.op}, {"inputs", each.inputs}, {"outputs", each.outputs}};
  };
  return to_text({{"traceEvents", list_of(profile.events, event)}, {"nodes", list_of(profile.nodes, node)}});
}

}  // namespace ndg::core
