#include "ops/nd4j/binding.h"

#include <algorithm>

#include "ops/registry.h"

namespace ndg::core {
namespace {

bool is_one_number(const Value& value) { return value.is_dense() && value.dense().count() == 1; }

}  // namespace

void follow_nd4j_arrays(const OpDecl& op, Binding& binding, const Values& given) {
  if (given.empty() || !given[0].is_dense()) return;
  if (is_built_in(op, "split") && given.size() == 2 && !is_one_number(given[0]) && is_one_number(given[1]))
    std::swap(binding.operands.at(0), binding.attribute_inputs.at(0).input);
  const bool follows_start =
      is_built_in(op, "range") || (is_built_in(op, "lin_space") && is_floating(given[0].dtype()));
  // A start of 0 beside a step of 0.5 must not make integers.
  const bool keeps_fractions = is_floating(given[0].dtype()) || std::ranges::none_of(given, [](const Value& each) {
                                 return each.is_dense() && is_floating(each.dtype());
                               });
  if (follows_start && keeps_fractions && !binding.attributes.has("dtype"))
    binding.attributes.set(binding.attributes.index_of("dtype"), given[0].dtype());
}

void read_outputs_as_addends(const OpDecl& op, Binding& binding, Values& given, const Values& outputs) {
  if (outputs.empty()) return;
  Attributes& attributes = binding.attributes;
  if (is_built_in(op, "batched_gemm") && !attributes.flag("with_addends")) {
    attributes.set(attributes.index_of("with_addends"), true);
  } else if (!is_built_in(op, "matmul") || binding.operands.size() != 2 || attributes.number("beta") == 0) {
    return;
  }
  for (const Value& output : outputs) {
    binding.operands.push_back(static_cast<int>(given.size()));
    given.push_back(output);
  }
}

}  // namespace ndg::core
