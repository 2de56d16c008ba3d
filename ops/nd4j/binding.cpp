#include "ops/nd4j/binding.h"

#include <algorithm>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

template <typename T>
AttributeValue element_or_unset(const std::vector<T>& list, int position) {
  return position < std::ssize(list) ? AttributeValue(T(list[position])) : AttributeValue();
}

AttributeValue value_at(const Nd4jPosition& position, const Nd4jArguments& arguments) {
  switch (position.list) {
    case Nd4jPosition::List::TArgs: return element_or_unset(arguments.targs, position.first);
    case Nd4jPosition::List::BArgs: return element_or_unset(arguments.bargs, position.first);
    case Nd4jPosition::List::DArgs: return element_or_unset(arguments.dargs, position.first);
    default: break;
  }
  const int64_t available = std::ssize(arguments.iargs) - position.first;
  if (available <= 0) return {};
  const auto first = arguments.iargs.begin() + position.first;
  if (position.count == 1) return *first;
  return Axes(first, first + (position.count == Nd4jPosition::kRest ? available
                                                                    : std::min<int64_t>(position.count, available)));
}

}  // namespace

void Nd4jCall::take_input(size_t position, std::string attribute) {
  require(position < inputs.size(), "the input that gives '{}' is missing", attribute);
  named_inputs.emplace_back(std::move(attribute), inputs[position]);
  inputs.erase(inputs.begin() + static_cast<ptrdiff_t>(position));
}

Binding bind_nd4j(const OpDecl& op, size_t input_count, Nd4jArguments arguments) {
  Nd4jCall call{std::move(arguments), operands_in_order(input_count)};
  if (op.nd4j.edit_call) op.nd4j.edit_call(call);

  Binding binding{Attributes(op.attribute_specs), call.inputs, {}};
  for (size_t i = 0; i < op.attribute_specs.size(); ++i) {
    for (const Nd4jPosition& position : op.attribute_specs[i].positions) {
      const AttributeValue value = value_at(position, call);
      binding.attributes.set(i, value);
      if (value.type() != AttributeType::Unset) break;
    }
  }
  for (const auto& [name, value] : call.named) binding.attributes.set(binding.attributes.index_of(name), value);
  for (const auto& [name, input] : call.named_inputs)
    binding.attribute_inputs.push_back({binding.attributes.index_of(name), input});
  separate_attribute_inputs(op, {}, binding);
  return binding;
}

void follow_nd4j_arrays(const OpDecl& op, Binding& binding, const Values& given) {
  if (op.nd4j.follow_arrays != nullptr && !given.empty() && given[0].is_dense()) op.nd4j.follow_arrays(binding, given);
}

void read_outputs_as_addends(const OpDecl& op, Binding& binding, Values& given, const Values& outputs) {
  if (outputs.empty() || op.nd4j.adds_to_outputs == nullptr || !op.nd4j.adds_to_outputs(binding)) return;
  for (const Value& output : outputs) {
    binding.operands.push_back(static_cast<int>(given.size()));
    given.push_back(output);
  }
}

}  // namespace ndg::core
