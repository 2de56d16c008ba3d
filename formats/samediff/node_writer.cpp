#include "formats/samediff/node_writer.h"

#include <algorithm>

#include "formats/samediff/dialects.h"
#include "formats/samediff/frames.h"
#include "formats/samediff/java_classes.h"
#include "formats/samediff/node.h"

namespace ndg::core::samediff {
namespace {

NodeFields custom_fields(const std::string& name) {
  return {.op_type = kCustomOp, .op_number = nd4j_hash(name), .op_name = std::string(java_name(name))};
}

NDArray exactly(const Scalar& number) {
  return array_of_scalars({number},
                          number.is_floating()        ? DType::Float64
                          : number.fits(DType::Int64) ? DType::Int64
                                                      : DType::UInt64,
                          {});
}

// ND4J can load it only as the numbered op that does the same.
bool is_plain_dropout(const Node& node) {
  return node.op == Registry::get().find("dropout") && node.attribute_inputs.empty() &&
         !node.attributes.has("noise_shape") && node.attributes.integer("seed") == 0;
}

// ND4J would load it as the corrected one.
bool is_biased_variance(const Node& node) {
  return node.op->name == "reduce_variance" && !node.attributes.flag("bias_corrected");
}

// Returns the same call of another op, which has some of its attributes.
Node recast(const Node& node, std::string_view name) {
  const OpDecl& op = Registry::get().at(name);
  Node other{.inputs = node.inputs, .outputs = node.outputs, .op = &op, .attributes = Attributes(op.attribute_specs)};
  for (size_t i = 0; i < op.attribute_specs.size(); ++i)
    other.attributes.set(i, node.attributes.get(op.attribute_specs[i].name));
  return other;
}

}  // namespace

flatbuffers::Offset<FlatProperty> NodeWriter::property(const char* name, const AttributeValue& value) {
  std::vector<int64_t> longs;
  std::vector<double> doubles;
  std::vector<flatbuffers::Offset<FlatArray>> arrays;
  std::vector<uint8_t> bools;
  std::vector<flatbuffers::Offset<flatbuffers::String>> strings;
  std::vector<int32_t> shape;
  switch (value.type()) {
    case AttributeType::Flag: bools = {value.as<bool>() ? uint8_t{1} : uint8_t{0}}; break;
    case AttributeType::Integer: longs = {value.as<Dim>().value()}; break;
    case AttributeType::Number: arrays = {arrays_.write(exactly(value.as<Scalar>()))}; break;
    case AttributeType::Integers:
      std::ranges::copy(to_shape(value.as<Dims>()), std::back_inserter(longs));
      shape = {static_cast<int32_t>(longs.size())};
      break;
    case AttributeType::Numbers: doubles = value.as<std::vector<double>>(); break;
    case AttributeType::Array: arrays = {arrays_.write_inline(value.as<SharedArray>()->array())}; break;
    case AttributeType::DType: strings = {out_.CreateString(format_as(value.as<DType>()))}; break;
    default: strings = {out_.CreateString(value.as<std::string>())};
  }
  return CreateFlatPropertyDirect(out_, name, nullptr, &longs, &doubles, &arrays, &bools, &strings, &shape);
}

// A field must get the very type that its class declares.
flatbuffers::Offset<FlatProperty> NodeWriter::java_property(const std::string& name, const AttributeValue& value) {
  if (value.type() == AttributeType::Number) {
    const std::vector<double> number = {value.as<Scalar>().to_double()};
    return CreateFlatPropertyDirect(out_, name.c_str(), nullptr, nullptr, &number);
  }
  if (name != "concatDimension" && name != "numSplit" && name != "splitDim") return property(name.c_str(), value);
  const std::vector<int32_t> narrow = {static_cast<int32_t>(value.as<Dim>().value())};
  return CreateFlatPropertyDirect(out_, name.c_str(), &narrow);
}

NodeFields NodeWriter::logic_fields(const Node& node) {
  const Logic logic = logic_of(node).value();
  NodeFields fields{.op_type = kLogicOp, .op_number = number_of(logic), .op_name = node.op->name};
  fields.call.inputs = node.inputs;
  if (logic != Logic::Enter) return fields;
  const std::string& frame = node.attributes.text("frame");
  fields.call.iargs = {frame_numbers_.try_emplace(frame, frame_numbers_.size() + 1).first->second};
  fields.call.bargs = {node.attributes.flag("is_constant")};
  fields.sargs = {frame};
  fields.properties = {property("frameName", frame), property("isConstant", node.attributes.get("is_constant"))};
  return fields;
}

// ND4J cannot take a second input that is computed.
bool NodeWriter::move_scalar(NodeFields& fields) {
  const Nd4jEncoding& call = fields.call;
  if (call.inputs.size() > 1 && call.inputs[1] >= 0 && !graph_.values[call.inputs[1]].contents.is_present())
    return false;
  const Scalar operand = call.targs.empty() ? 0 : call.targs[0];
  const DType dtype = graph_.values[call.inputs[0]].dtype.value_or(DType::Float64);
  const bool takes_dtype = is_floating(dtype) ? !is_half(dtype) : !operand.is_floating() && operand.fits(dtype);
  fields.scalar = arrays_.write(takes_dtype ? array_of_scalars({operand}, dtype, {}) : exactly(operand));
  return true;
}

bool NodeWriter::move_type(NodeFields& fields, const ValueInfo& result) {
  const std::vector<int64_t> sizes = std::exchange(fields.call.iargs, {});
  const std::vector<DType> dtypes = std::exchange(fields.call.dargs, {});
  const Dims shape = !sizes.empty() ? Dims(sizes.begin(), sizes.end()) : result.shape.value_or(Dims());
  const DType dtype = !dtypes.empty() ? dtypes[0] : result.dtype.value_or(DType::Bool);
  const auto* name = std::ranges::find(kFloatingNames, dtype, &std::pair<std::string_view, DType>::second);
  if (name == kFloatingNames.end()) return false;
  if (!shape.empty()) fields.properties.push_back(property("shape", shape));
  fields.properties.push_back(property("dataType", std::string(name->first)));
  return true;
}

bool NodeWriter::move_axes(NodeFields& fields) {
  Nd4jEncoding& call = fields.call;
  const int64_t rank = std::ssize(graph_.values[call.inputs[0]].shape.value_or(Dims()));
  for (const int64_t axis : std::exchange(call.iargs, {})) {
    if (!std::in_range<int32_t>(axis)) return false;
    // With keepDims, ND4J takes an axis of -1 for all of them.
    fields.dimensions.push_back(static_cast<int32_t>(axis < 0 && axis >= -rank ? axis + rank : axis));
  }
  if (fields.dimensions.empty()) fields.dimensions = {std::numeric_limits<int32_t>::max()};
  fields.properties = {property("keepDims", bool{call.bargs.at(0)})};
  if (call.bargs.size() > 1) fields.properties.push_back(property("biasCorrected", bool{call.bargs[1]}));
  call.bargs = {call.bargs[0], true};
  return true;
}

std::optional<NodeFields> NodeWriter::legacy_fields(const Node& node, Nd4jEncoding call) {
  using enum LegacyType;
  const auto [type, number] = node.op->nd4j.legacy_ids.front();
  if (type != Random && node.inputs.empty()) return std::nullopt;
  NodeFields fields{
      .op_type = static_cast<int8_t>(type), .op_number = number, .op_name = node.op->name, .call = std::move(call)};
  bool is_whole = true;
  if (type == Scalar || type == ScalarBool) is_whole = move_scalar(fields);
  if (type == Random) is_whole = move_type(fields, graph_.values[node.outputs.at(0)]);
  if ((type >= ReduceFloat && type <= IndexReduce) || type == SummaryStats || type == ReducePair) {
    is_whole = move_axes(fields);
    if (!node.op->has_attribute("epsilon")) fields.call.targs.clear();
  }
  return is_whole ? std::optional(std::move(fields)) : std::nullopt;
}

std::optional<NodeFields> NodeWriter::for_nd4j(const Node& node) {
  const OpDecl& op = *node.op;
  if (!op.nd4j.stand_in.empty() && !node.attributes.flag("training_mode"))
    return for_nd4j(recast(node, op.nd4j.stand_in));
  if (is_plain_dropout(node)) return for_nd4j(recast(node, "dropout_inverted"));
  if (!op.nd4j.is_known) return std::nullopt;
  if (logic_of(node)) return logic_fields(node);
  if (!is_built_in(op, op.name)) return std::nullopt;
  Nd4jEncoding call = encode_nd4j(graph_, node);
  if (!call.is_whole()) return std::nullopt;
  if (!op.nd4j.legacy_ids.empty() && op.nd4j.saved_name.empty()) return legacy_fields(node, std::move(call));
  // ND4J can differentiate it only with no axis stated.
  if (op.name == "log_softmax" && call.iargs[0] == -1) call.iargs.clear();
  const bool reverses_axes = op.name == "permute" && call.iargs.empty() && call.inputs.size() == 1;
  NodeFields fields = custom_fields(reverses_axes                ? "transpose"
                                    : op.nd4j.saved_name.empty() ? op.name
                                                                 : op.nd4j.saved_name);
  fields.call = std::move(call);
  return fields;
}

std::vector<flatbuffers::Offset<FlatProperty>> NodeWriter::properties(const Attributes& attributes) {
  std::vector<flatbuffers::Offset<FlatProperty>> written;
  for (const AttributeSpec& spec : attributes.specs()) {
    if (attributes.has(spec.name)) written.push_back(property(spec.name.c_str(), attributes.get(spec.name)));
  }
  return written;
}

flatbuffers::Offset<OwnNode> NodeWriter::by_name(const Node& node, int id, const SmallVector<int>& given) {
  const auto position_of = [&](ValueId value) {
    return value == kAbsent ? kAbsent : static_cast<int32_t>(std::ranges::find(given, value) - given.begin());
  };
  std::vector<int32_t> operands;
  std::ranges::transform(node.inputs, std::back_inserter(operands), position_of);
  const std::vector<flatbuffers::Offset<FlatProperty>> attributes = properties(node.attributes);
  std::vector<flatbuffers::Offset<FlatProperty>> fed;
  for (const auto& [attribute, input] : node.attribute_inputs)
    fed.push_back(property(node.op->attribute_specs[attribute].name.c_str(), position_of(input)));
  std::vector<flatbuffers::Offset<flatbuffers::String>> derivations;
  const OpDecl* op = node.op;
  for (; op->source != nullptr; op = op->source)
    derivations.insert(derivations.begin(), out_.CreateSharedString(op->derivation));
  const auto defined = std::ranges::find(defined_, op, &SavedOp::op);
  return CreateOwnNodeDirect(out_, id, std::string(dialect_of(*op)).c_str(), op->name.c_str(), &derivations, &operands,
                             &attributes, &fed, defined != defined_.end() ? defined - defined_.begin() : -1);
}

NodeFields NodeWriter::write(const Node& node, int id) {
  std::optional<NodeFields> fields = for_nd4j(node);
  if (fields) {
    fields->is_for_nd4j =
        java_loads(fields->op_name) && !is_biased_variance(node) && !std::holds_alternative<ListBody>(node.op->body);
    for (const auto& [name, value] : java_fields(fields->op_name, fields->call))
      fields->properties.push_back(java_property(name, value));
  }
  if (fields && node.op->nd4j.stand_in.empty()) return *std::move(fields);
  if (!fields) {
    fields = custom_fields("ndgraph." + node.op->name);
    fields->call.inputs = node.uses();
    fields->is_for_nd4j = false;
  }
  fields->own = by_name(node, id, fields->call.inputs);
  return *std::move(fields);
}

}  // namespace ndg::core::samediff
