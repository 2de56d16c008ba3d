#include "ops/nd4j/encoding.h"

#include <algorithm>

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

template <typename List, typename T>
void put_at(List& list, size_t position, const T& value, const T& filler) {
  if (list.size() <= position) list.resize(position + 1, filler);
  list[position] = value;
}

std::optional<Axes> as_integers(const AttributeValue& value) {
  if (value.type() == AttributeType::DType) return Axes{static_cast<int64_t>(value.as<DType>())};
  if (value.type() == AttributeType::Number && value.as<Scalar>().is_floating()) return std::nullopt;
  const std::optional<AttributeValue> list = value.converted_to(AttributeType::Integers);
  return list ? std::optional(to_shape(list->as<Dims>())) : std::nullopt;
}

bool put_integers(Nd4jEncoding& call, const AttributeSpec& spec, const Nd4jPosition& at, const AttributeValue& value) {
  std::optional<Axes> integers = as_integers(value);
  if (!integers) return false;
  if (at.count != Nd4jPosition::kRest) {
    if (integers->size() == 1) integers->resize(at.count, int64_t{integers->front()});
    if (std::ssize(*integers) != at.count) return false;
  }
  // An empty list reads back as the default.
  if (integers->empty()) return value.key() == spec.default_value.key();
  for (size_t i = 0; i < integers->size(); ++i) put_at(call.iargs, at.first + i, (*integers)[i], int64_t{0});
  return true;
}

bool put(Nd4jEncoding& call, const AttributeSpec& spec, const Nd4jPosition& at, const AttributeValue& value) {
  switch (at.list) {
    case Nd4jPosition::List::IArgs: return put_integers(call, spec, at, value);
    case Nd4jPosition::List::BArgs: put_at(call.bargs, at.first, value.as<bool>(), false); return true;
    case Nd4jPosition::List::DArgs: put_at(call.dargs, at.first, value.as<DType>(), DType::Float32); return true;
    default: break;
  }
  const Scalar number = value.type() == AttributeType::DType
                            ? static_cast<int>(value.as<DType>())
                            : value.converted_to(AttributeType::Number).value().as<Scalar>();
  const bool is_exact = number.is_floating() || Scalar(number.to_double()).to_int64() == number.to_int64();
  if (is_exact) put_at(call.targs, at.first, number, Scalar(0));
  return is_exact;
}

// ND4J's Java and its kernels may look in different lists, so every attribute but a number goes to all its positions.
bool put_in_lists(Nd4jEncoding& call, const AttributeSpec& spec, const AttributeValue& value) {
  bool is_written = false;
  for (const Nd4jPosition& position : spec.positions) {
    if (!is_written || spec.type != AttributeType::Number) is_written = put(call, spec, position, value) || is_written;
  }
  return is_written;
}

// An attribute that is unset cannot be left out from before one that is set. A dtype is then that of the result.
void fill_gaps(Nd4jEncoding& call, const Node& node) {
  const std::array lengths = {call.iargs.size(), call.targs.size(), call.bargs.size(), call.dargs.size()};
  const auto is_gap = [&](const Nd4jPosition& at) {
    return std::cmp_less(at.first, lengths.at(static_cast<size_t>(at.list)));
  };
  for (const AttributeSpec& spec : node.op->attribute_specs) {
    if (node.attributes.has(spec.name) || std::ranges::none_of(spec.positions, is_gap)) continue;
    const std::optional<DType> dtype = call.graph->values[node.outputs.at(0)].dtype;
    if (spec.type != AttributeType::DType || !dtype || !put_in_lists(call, spec, *dtype))
      call.named.emplace_back(spec.name, AttributeValue());
  }
}

void insert_declared_inputs(Nd4jEncoding& call, const OpDecl& op) {
  std::vector<const AttributeSpec*> specs;
  for (const AttributeSpec& spec : op.attribute_specs) {
    if (spec.input >= 0) specs.push_back(&spec);
  }
  std::ranges::sort(specs, {}, &AttributeSpec::input);
  for (const AttributeSpec* spec : specs) call.insert_input(spec->name, spec->input);
}

}  // namespace

bool Nd4jEncoding::is_whole() const {
  return named.empty() && named_inputs.empty() && std::ranges::count(inputs, kAbsent) == 0;
}

void Nd4jEncoding::add_constant(const std::string& attribute, const AttributeValue& value) {
  named_inputs.emplace_back(attribute, kFirstConstant - static_cast<int>(constants.size()));
  if (const std::optional<Axes> integers = as_integers(value)) {
    const Shape shape = value.type() == AttributeType::Integers ? Shape{std::ssize(*integers)} : Shape();
    // Some of ND4J's ops take only int32.
    const bool fits_int32 = std::ranges::all_of(*integers, [](int64_t each) { return std::in_range<int32_t>(each); });
    constants.push_back(
        array_of_scalars({integers->begin(), integers->end()}, fits_int32 ? DType::Int32 : DType::Int64, shape));
  } else {
    constants.push_back(array_of_scalars({value.as<Scalar>()}, DType::Float64, {}));
  }
}

bool Nd4jEncoding::insert_input(std::string_view attribute, size_t position) {
  const auto found = std::ranges::find_if(named_inputs, [&](const auto& each) { return each.first == attribute; });
  if (found == named_inputs.end()) return false;
  if (inputs.size() < position) inputs.resize(position, kAbsent);
  inputs.insert(inputs.begin() + static_cast<ptrdiff_t>(position), found->second);
  named_inputs.erase(found);
  return true;
}

std::vector<bool> Nd4jEncoding::drop_absent(size_t first, size_t count) {
  std::vector<bool> is_given;
  for (size_t i = first; i < first + count; ++i) is_given.push_back(i < inputs.size() && inputs[i] != kAbsent);
  inputs.erase(std::remove(inputs.begin(), inputs.end(), kAbsent), inputs.end());
  return is_given;
}

Nd4jEncoding encode_nd4j(const Graph& graph, const Node& node) {
  const OpDecl& op = *node.op;
  Nd4jEncoding call;
  call.graph = &graph;
  call.inputs = node.inputs;
  while (!call.inputs.empty() && call.inputs.back() == kAbsent) call.inputs.pop_back();
  for (const auto& [attribute, input] : node.attribute_inputs)
    call.named_inputs.emplace_back(op.attribute_specs[attribute].name, input);
  for (size_t i = 0; i < op.attribute_specs.size(); ++i) {
    const AttributeSpec& spec = op.attribute_specs[i];
    const AttributeValue& value = node.attributes.get(spec.name);
    const bool is_fed = std::ranges::count(node.attribute_inputs, i, &AttributeInput::attribute) > 0;
    if (value.type() == AttributeType::Unset || (is_fed && spec.input >= 0)) continue;
    // If an op takes some attributes as inputs, it takes as inputs all those that it can.
    const bool may_be_listed = spec.input < 0 || node.attribute_inputs.empty();
    if (may_be_listed && put_in_lists(call, spec, value)) continue;
    if (spec.input >= 0) {
      call.add_constant(spec.name, value);
    } else if (value.key() != spec.default_value.key()) {
      call.named.emplace_back(spec.name, value);
    }
  }
  fill_gaps(call, node);
  if (op.nd4j.edit_encoding) op.nd4j.edit_encoding(call, node);
  insert_declared_inputs(call, op);
  return call;
}

}  // namespace ndg::core
