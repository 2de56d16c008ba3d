#include "ir/binding.h"

#include <algorithm>
#include <numeric>

#include "ir/op_decl.h"

namespace ndg::core {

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
  Binding binding{Attributes(op.attribute_specs, named), operands_in_order(input_count), {}};
  separate_attribute_inputs(op, named, binding);
  return binding;
}

}  // namespace ndg::core
