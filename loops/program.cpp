#include "loops/program.h"

#include <algorithm>

#include "libnd4j/scalar.h"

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

uint64_t identity_bits(const Instruction& reduction) {
  switch (reduction.primitive) {
    case Primitive::Largest: return Scalar::lowest(reduction.dtype).bits(reduction.dtype);
    case Primitive::Smallest: return Scalar::highest(reduction.dtype).bits(reduction.dtype);
    case Primitive::Product: return Scalar(1).bits(reduction.dtype);
    default: return 0;
  }
}

}  // namespace ndg::core
