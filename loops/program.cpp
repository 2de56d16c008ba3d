#include "loops/program.h"

#include <algorithm>

#include "libnd4j/array/scalar.h"

namespace ndg::core {

bool Program::uses(Domain domain) const {
  return std::ranges::any_of(instructions, [&](const Instruction& each) { return each.domain() == domain; });
}

bool Program::uses(Primitive primitive) const {
  return std::ranges::any_of(instructions, [&](const Instruction& each) { return each.primitive == primitive; });
}

std::vector<bool> Program::row_values() const {
  std::vector<bool> of_row(instructions.size());
  std::vector<bool> of_element(instructions.size());
  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& instruction = instructions[i];
    const auto has_argument_in = [&](const std::vector<bool>& set) {
      return std::ranges::any_of(instruction.arguments(), [&](int argument) { return set[argument]; });
    };
    const bool reduces = instruction.domain() == Domain::Reduction;
    of_element[i] = instruction.is_operand() || (!reduces && has_argument_in(of_element));
    of_row[i] = reduces || (!of_element[i] && has_argument_in(of_row));
  }
  return of_row;
}

Program pruned(const Program& program) {
  std::vector<bool> is_needed(program.instructions.size());
  for (const int output : program.outputs) is_needed[output] = true;
  for (size_t i = is_needed.size(); i-- > 0;) {
    for (const int source : program.instructions[i].arguments()) is_needed[source] = is_needed[source] || is_needed[i];
  }
  Program kept;
  std::vector<int> new_indices(is_needed.size());
  for (size_t i = 0; i < is_needed.size(); ++i) {
    if (!is_needed[i]) continue;
    new_indices[i] = static_cast<int>(kept.instructions.size());
    for (int& source : kept.instructions.emplace_back(program.instructions[i]).sources) source = new_indices[source];
  }
  for (const int output : program.outputs) kept.outputs.push_back(new_indices[output]);
  if (kept.uses(Domain::Reduction)) kept.reduced_axes = program.reduced_axes;
  return kept;
}

uint64_t identity_bits(const Instruction& reduction) {
  switch (reduction.primitive) {
    case Primitive::ReduceMax: return Scalar::lowest(reduction.dtype).bits(reduction.dtype);
    case Primitive::ReduceMin: return Scalar::highest(reduction.dtype).bits(reduction.dtype);
    case Primitive::Product: return Scalar(1).bits(reduction.dtype);
    default: return 0;
  }
}

}  // namespace ndg::core
