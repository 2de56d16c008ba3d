#include "ir/binding.h"

#include <algorithm>
#include <numeric>

#include "ir/suggestions.h"

namespace ndg::core {
namespace {

// Python takes inputs by keyword too, so a misspelt one arrives as an attribute.
void refuse_misspelt_input(const OpDecl& op, std::string_view name) {
  if (op.has_attribute(name)) return;
  Names names;
  for (const AttributeSpec& spec : op.attribute_specs) names.push_back(spec.name);
  if (suggest_argument(name, names)) return;
  const std::string attributes = fmt::to_string(fmt::join(names, ", "));
  names.clear();
  for (const InputSpec& spec : op.input_specs) names.push_back(spec.name);
  const std::optional<std::string_view> input = suggest_argument(name, names);
  require(!input, "unknown attribute '{}'; the attributes are [{}]; did you mean the input '{}'?", name, attributes,
          input.value_or(""));
}

}  // namespace

SmallVector<int> operands_in_order(size_t count) {
  SmallVector<int> integers(count);
  std::iota(integers.begin(), integers.end(), 0);
  return integers;
}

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

Binding bind_named(const OpDecl& op, size_t input_count, const NamedAttributes& named) {
  for (const auto& [name, value] : named) refuse_misspelt_input(op, name);
  Binding binding{Attributes(op.attribute_specs, named), operands_in_order(input_count), {}};
  separate_attribute_inputs(op, named, binding);
  return binding;
}

}  // namespace ndg::core
