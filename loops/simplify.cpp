#include "loops/simplify.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace ndg::core {

Program without_repeats(const Program& program) {
  Program result{.instructions = {}, .outputs = {}, .reduced_axes = program.reduced_axes};
  std::map<std::tuple<Primitive, DType, std::array<int, 3>, uint64_t>, int> known;
  std::vector<int> moved_to;
  for (Instruction each : program.instructions) {
    for (size_t i = 0; i < each.arguments().size(); ++i) each.sources.at(i) = moved_to[each.sources.at(i)];
    const auto next = static_cast<int>(result.instructions.size());
    moved_to.push_back(
        known.try_emplace({each.primitive, each.dtype, each.sources, each.immediate}, next).first->second);
    if (moved_to.back() == next) result.instructions.push_back(each);
  }
  for (const int output : program.outputs) result.outputs.push_back(moved_to[output]);
  return result;
}

bool stores_without_totals(const Program& program) {
  std::vector<bool> needs_total;
  for (const Instruction& each : program.instructions) {
    const bool follows = std::ranges::any_of(each.arguments(), [&](int argument) { return needs_total[argument]; });
    if (follows && each.domain() == Domain::Reduction) return false;
    needs_total.push_back(follows || each.domain() == Domain::Reduction);
  }
  const std::vector<bool> is_row_value = program.row_values();
  return program.uses(Domain::Reduction) &&
         std::ranges::any_of(program.outputs, [&](int output) { return !is_row_value[output]; }) &&
         std::ranges::all_of(program.outputs, [&](int output) { return is_row_value[output] || !needs_total[output]; });
}

}  // namespace ndg::core
