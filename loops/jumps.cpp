#include "loops/jumps.h"

#include <algorithm>

namespace ndg::core {

bool jumps(const Program& program) {
  using enum Primitive;
  const auto source = [&](const Instruction& each, int i) { return program.instructions[each.sources.at(i)]; };
  const auto counts_truths = [&](const Instruction& each) {
    return each.primitive == Cast && source(each, 0).dtype == DType::Bool;
  };
  const auto is_own_number = [&](const Instruction& number) {
    const auto is_it = [&](const Instruction& other) {
      return other.primitive == Parameter && other.immediate == number.immediate;
    };
    const auto chooses_it = [&](const Instruction& each) {
      return each.primitive == Choose && (is_it(source(each, 1)) || is_it(source(each, 2)));
    };
    return number.primitive == Literal ||
           (number.primitive == Parameter && std::ranges::any_of(program.instructions, chooses_it));
  };
  const bool shows_comparisons =
      std::ranges::any_of(program.instructions, counts_truths) || std::ranges::any_of(program.outputs, [&](int output) {
        return !is_floating(program.instructions[output].dtype);
      });
  return std::ranges::any_of(program.instructions, [&](const Instruction& each) {
    if (each.arguments().empty() || !is_floating(source(each, 0).dtype)) return false;
    if (each.primitive == Cast) return !is_floating(each.dtype);
    if (each.domain() != Domain::Comparison)
      return std::ranges::count(std::array{Floor, Ceil, Rint, Trunc, Modulo}, each.primitive) > 0;
    const bool tests_for_nan = each.sources[0] == each.sources[1];
    return !tests_for_nan && (shows_comparisons || !(is_own_number(source(each, 0)) || is_own_number(source(each, 1))));
  });
}

}  // namespace ndg::core
