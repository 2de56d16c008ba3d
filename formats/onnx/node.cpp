#include "formats/onnx/node.h"

#include <ranges>

#include "formats/onnx/tensors.h"
#include "formats/raw_array.h"
#include "ir/op_decl.h"

namespace ndg::core::onnx {
namespace {

template <typename T>
NDArray array_of(std::span<const T> elements, DType dtype, const Shape& shape) {
  return array_from_bytes({reinterpret_cast<const char*>(elements.data()), elements.size_bytes()}, std::endian::native,
                          dtype, shape, all_axes(std::ssize(shape)));
}

// The first IR version does not state an attribute's type.
AttributeKind kind_of(const ndg_onnx_Attribute* attribute) {
  if (ndg_onnx_Attribute_kind(attribute) != 0) return static_cast<AttributeKind>(ndg_onnx_Attribute_kind(attribute));
  if (ndg_onnx_Attribute_has_number(attribute)) return AttributeKind::Number;
  if (ndg_onnx_Attribute_has_integer(attribute)) return AttributeKind::Integer;
  if (ndg_onnx_Attribute_has_text(attribute)) return AttributeKind::Text;
  if (!each(ndg_onnx_Attribute_numbers, attribute).empty()) return AttributeKind::Numbers;
  return each(ndg_onnx_Attribute_texts, attribute).empty() ? AttributeKind::Integers : AttributeKind::Texts;
}

NDArray text_array(std::span<const upb_StringView> texts, const Shape& shape) {
  std::vector<std::string> elements(texts.size());
  std::ranges::transform(texts, elements.begin(), text);
  return array_of_texts(std::move(elements), shape);
}

NDArray list_of(const ndg_onnx_Attribute* attribute, const AttributeSpec& spec) {
  const auto numbers = each(ndg_onnx_Attribute_numbers, attribute);
  const auto integers = each(ndg_onnx_Attribute_integers, attribute);
  const auto texts = each(ndg_onnx_Attribute_texts, attribute);
  switch (kind_of(attribute)) {
    case AttributeKind::Numbers: return array_of(numbers, DType::Float32, {std::ssize(numbers)});
    case AttributeKind::Integers: return array_of(integers, DType::Int64, {std::ssize(integers)});
    case AttributeKind::Texts: return text_array(texts, {std::ssize(texts)});
    default: fail(Status::BadFile, "attribute '{}': expected a list or a tensor", spec.name);
  }
}

AttributeValue value_of(const ndg_onnx_Attribute* attribute, const AttributeSpec& spec) {
  if (spec.type == AttributeType::Array) return list_of(attribute, spec);
  const auto numbers = each(ndg_onnx_Attribute_numbers, attribute);
  const auto integers = each(ndg_onnx_Attribute_integers, attribute);
  const int64_t integer = ndg_onnx_Attribute_integer(attribute);
  switch (kind_of(attribute)) {
    case AttributeKind::Number: return static_cast<double>(ndg_onnx_Attribute_number(attribute));
    case AttributeKind::Integer:
      if (spec.type != AttributeType::DType) return integer;
      return integer != 0 ? dtype_of(integer) : AttributeValue();
    case AttributeKind::Text: return std::string(text(ndg_onnx_Attribute_text(attribute)));
    case AttributeKind::Type: return std::string(text(ndg_onnx_Attribute_type(attribute)));
    case AttributeKind::Numbers: return std::vector<double>(numbers.begin(), numbers.end());
    case AttributeKind::Integers: return Axes(integers.begin(), integers.end());
    case AttributeKind::Texts:
      return fmt::to_string(fmt::join(each(ndg_onnx_Attribute_texts, attribute) | std::views::transform(text), ","));
    default: fail(Status::Unsupported, "the kind of attribute '{}'", spec.name);
  }
}

}  // namespace

std::string_view standard_as_empty(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

SavedNode::SavedNode(const ndg_onnx_Node* node, const SavedAttributes& arguments)
    : op(text(ndg_onnx_Node_op(node))),
      domain(standard_as_empty(text(ndg_onnx_Node_domain(node)))),
      overload(text(ndg_onnx_Node_overload(node))),
      name(text(ndg_onnx_Node_name(node))) {
  std::ranges::transform(each(ndg_onnx_Node_inputs, node), std::back_inserter(inputs), text);
  std::ranges::transform(each(ndg_onnx_Node_outputs, node), std::back_inserter(outputs), text);
  while (!outputs.empty() && outputs.back().empty()) outputs.pop_back();
  if (name.empty() && !outputs.empty()) name = *std::ranges::find_if_not(outputs, &std::string_view::empty);
  for (const ndg_onnx_Attribute* attribute : each(ndg_onnx_Node_attributes, node)) {
    const std::string_view key = text(ndg_onnx_Attribute_name(attribute));
    const std::string_view parameter = text(ndg_onnx_Attribute_parameter(attribute));
    if (parameter.empty()) {
      attributes[key] = attribute;
    } else if (arguments.contains(parameter)) {
      attributes[key] = arguments.at(parameter);
    }
  }
}

std::string SavedNode::full_name() const { return fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", op); }

const ndg_onnx_Graph* SavedNode::graph(std::string_view attribute) const {
  const ndg_onnx_Graph* found =
      attributes.contains(attribute) ? ndg_onnx_Attribute_graph(attributes.at(attribute)) : nullptr;
  check_file(found != nullptr, "attribute '{}': expected a graph", attribute);
  return found;
}

int64_t SavedNode::integer(std::string_view attribute, int64_t otherwise) const {
  return attributes.contains(attribute) ? ndg_onnx_Attribute_integer(attributes.at(attribute)) : otherwise;
}

int64_t SavedNode::integer_at(std::string_view attribute, size_t index) const {
  if (!attributes.contains(attribute)) return 0;
  const auto list = each(ndg_onnx_Attribute_integers, attributes.at(attribute));
  return index < list.size() ? list[index] : 0;
}

NDArray read_constant(const SavedNode& saved, ModelFiles& model) {
  check_file(saved.attributes.size() == 1 && saved.outputs.size() == 1, "expected one attribute and one output");
  const auto [name, attribute] = *saved.attributes.begin();
  if (const ndg_onnx_Tensor* tensor = ndg_onnx_Attribute_tensor(attribute)) return read_tensor(tensor, model);
  if (const ndg_onnx_SparseTensor* sparse = ndg_onnx_Attribute_sparse_tensor(attribute))
    return read_sparse_tensor(sparse, model).dense();
  const std::array number = {ndg_onnx_Attribute_number(attribute)};
  const std::array integer = {ndg_onnx_Attribute_integer(attribute)};
  const auto numbers = each(ndg_onnx_Attribute_numbers, attribute);
  const auto integers = each(ndg_onnx_Attribute_integers, attribute);
  if (name == "value_float") return array_of<float>(number, DType::Float32, {});
  if (name == "value_int") return array_of<int64_t>(integer, DType::Int64, {});
  if (name == "value_floats") return array_of(numbers, DType::Float32, {std::ssize(numbers)});
  if (name == "value_ints") return array_of(integers, DType::Int64, {std::ssize(integers)});
  const auto texts = each(ndg_onnx_Attribute_texts, attribute);
  if (name == "value_string") return text_array(std::array{ndg_onnx_Attribute_text(attribute)}, {});
  if (name == "value_strings") return text_array(texts, {std::ssize(texts)});
  fail(Status::Unsupported, "the attribute '{}'", name);
}

Node bind_node(const SavedNode& saved, const OpDecl& op, const ValueIds& inputs, int64_t opset, ModelFiles& model) {
  Node node{.inputs = inputs, .op = &op, .attributes = Attributes(op.attribute_specs)};
  const auto find = [&](std::string_view name) {
    return static_cast<size_t>(std::ranges::find(op.attribute_specs, name, &AttributeSpec::name) -
                               op.attribute_specs.begin());
  };
  const auto set_if_declared = [&](std::string_view name, const AttributeValue& value) {
    if (find(name) < op.attribute_specs.size()) node.attributes.set(find(name), value);
  };
  for (const auto& [name, attribute] : saved.attributes) {
    const size_t index = find(name);
    if (index == op.attribute_specs.size()) fail(Status::Unsupported, "the attribute '{}'", name);
    if (const ndg_onnx_Tensor* tensor = ndg_onnx_Attribute_tensor(attribute)) {
      const NDArray value = read_tensor(tensor, model);
      node.attributes.read(index, value);
      set_if_declared("value_dtype", value.dtype());
    } else {
      node.attributes.set(index, value_of(attribute, op.attribute_specs[index]));
    }
  }
  if (!saved.attributes.contains("opset")) set_if_declared("opset", opset);
  set_if_declared("output_count", saved.outputs.size());
  bind_attribute_inputs(node);
  return node;
}

void bind_attribute_inputs(Node& node) {
  for (size_t index = 0; index < node.op->attribute_specs.size(); ++index) {
    const int input = node.op->attribute_specs[index].input;
    if (input >= 0 && input < std::ssize(node.inputs) && node.inputs[input] != kAbsent)
      node.attribute_inputs.push_back({index, node.inputs[input]});
  }
}

}  // namespace ndg::core::onnx
