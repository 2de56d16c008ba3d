#include "loops/schedule.h"

#include <algorithm>

namespace ndg::core {
namespace {

// Returns the instructions that `targets` need, themselves included, apart from those that are `ready`.
std::vector<int> steps_toward(const Program& program, const std::vector<int>& targets, const std::vector<bool>& ready) {
  std::vector<bool> needed(ready.size());
  for (int target : targets) needed[target] = true;
  std::vector<int> steps;
  for (int i = static_cast<int>(ready.size()) - 1; i >= 0; --i) {
    if (!needed[i] || ready[i]) continue;
    steps.push_back(i);
    for (int argument : program.instructions[i].arguments()) needed[argument] = true;
  }
  std::ranges::reverse(steps);
  return steps;
}

// Counts, for each instruction, the passes that must end before it has a value.
std::vector<int> passes_before(const Program& program) {
  std::vector<int> counts;
  for (const Instruction& instruction : program.instructions) {
    int count = 0;
    for (int argument : instruction.arguments()) count = std::max(count, counts[argument]);
    counts.push_back(count + (instruction.domain() == Domain::Reduction ? 1 : 0));
  }
  return counts;
}

}  // namespace

Schedule::Schedule(const Program& program, bool keeps_elements) : is_row_value(program.row_values()) {
  const std::vector<int> stage = passes_before(program);
  passes.resize(std::ranges::max(stage) + 1);
  std::vector<bool> row_ready(stage.size());
  std::vector<bool> element_ready = is_row_value;

  for (int number = 0; number < std::ssize(passes); ++number) {
    RowPass& pass = passes[number];
    std::vector<int> row_targets;
    std::vector<int> element_targets;
    for (int i = 0; i < std::ssize(stage); ++i) {
      if (is_row_value[i] && stage[i] == number) row_targets.push_back(i);
      if (program.instructions[i].domain() == Domain::Reduction && stage[i] == number + 1) {
        pass.reductions.push_back(i);
        element_targets.push_back(program.instructions[i].sources[0]);
      }
    }
    if (pass.reductions.empty()) {
      std::ranges::copy_if(program.outputs, std::back_inserter(element_targets),
                           [&](int i) { return !is_row_value[i]; });
      has_element_outputs = !element_targets.empty();
    }
    pass.row_steps = steps_toward(program, row_targets, row_ready);
    pass.element_steps = steps_toward(program, element_targets, element_ready);

    for (int i : pass.row_steps) row_ready[i] = true;
    for (int i : pass.reductions) row_ready[i] = true;
    if (keeps_elements) {
      for (int i : pass.element_steps) element_ready[i] = true;
    }
  }
}

}  // namespace ndg::core
