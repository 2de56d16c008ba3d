#include "ir/binding.h"

#include <algorithm>
#include <numeric>

#include "ir/op_decl.h"
#include "libnd4j/error.h"

namespace ndg::core {
namespace {

SmallVector<int> first_integers(size_t count) {
  SmallVector<int> integers(count);
  std::iota(integers.begin(), integers.end(), 0);
  return integers;
}

// An attribute that is given by name takes no input.
void separate_attribute_inputs(const OpDecl& op, const NamedAttributes& named, Binding& binding) {
  SmallVector<int> operands;
  for (int position = 0; position < std::ssize(binding.operands); ++position) {
    const auto spec = std::ranges::find(op.attribute_specs, position, &AttributeSpec::input);
    const int given = binding.operands[position];
    const auto names_it = [&](const auto& each) { return each.first == spec->name; };
    if (spec == op.attribute_specs.end() || std::ranges::any_of(named, names_it)) {
      operands.push_back(given);
    } else if (given != kAbsent) {
      binding.attribute_inputs.push_back({static_cast<size_t>(spec - op.attribute_specs.begin()), given});
    }
  }
  binding.operands = operands;
}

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

Binding bind_named(const OpDecl& op, size_t input_count, const NamedAttributes& named) {
  Binding binding{Attributes(op.attribute_specs, named), first_integers(input_count), {}};
  separate_attribute_inputs(op, named, binding);
  return binding;
}

Binding bind_nd4j(const OpDecl& op, size_t input_count, Nd4jArguments arguments) {
  Nd4jCall call{std::move(arguments), first_integers(input_count)};
  if (op.nd4j_form) op.nd4j_form(call);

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

}  // namespace ndg::core
