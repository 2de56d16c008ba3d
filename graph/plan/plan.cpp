#include "graph/plan/plan.h"

#include "graph/plan/planner.h"
#include "libnd4j/deferred_error.h"
#include "libnd4j/interruption.h"

namespace ndg::core {

std::vector<InputLayout> layouts_of(const Values& inputs) {
  std::vector<InputLayout> layouts;
  for (const Value& input : inputs) layouts.push_back({input.dense()});
  return layouts;
}

Plan::Plan(const Graph& graph, SizeBinding sizes, const std::vector<InputLayout>& inputs, Constants& constants,
           const CompileOptions& options)
    : device_(options.device), graph_(&graph), sizes_(sizes.begin(), sizes.end()) {
  Planner(*this, graph, sizes_, constants, options).plan(inputs);
}

void Plan::run_steps(std::byte* const* bases, ScratchArena* scratch, Profile* profile) const {
  constexpr int kStepsBetweenPolls = 8;
  if (steps_.empty()) return poll_interruption();
  SmallVector<std::byte*, 16> operands(most_operands_);
  const Step* current = steps_.data();
  const auto run_step = [&](const Step& step) {
    current = &step;
    if ((current - steps_.data()) % kStepsBetweenPolls == 0) poll_interruption();
    for (size_t i = 0; i < step.operand_count; ++i) {
      const auto [base, offset] = operands_[step.first_operand + i];
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      operands[i] = base == Place::kNoBase ? reinterpret_cast<std::byte*>(offset) : bases[base] + offset;
    }
    step.kernel(operands.data());
    if (scratch != nullptr) scratch->reset();
  };
  ErrorContext::run([&] { return current->node->describe(); },
                    [&] {
                      if (profile == nullptr) return void(std::ranges::for_each(steps_, run_step));
                      for (const Step& step : steps_) {
                        Types results;
                        for (const ValueId id : step.node->outputs)
                          results.push_back({*graph_->values[id].dtype, bound(*graph_->values[id].shape, sizes_)});
                        const auto start = profile->now();
                        run_step(step);
                        profile->record(*step.node, step.label, results, start);
                      }
                    });
}

Values Plan::run(const Values& inputs, ArenaPool& arenas, Profile* profile) const {
  const ArenaPool::Loan arena = arenas.borrow(device_, arena_bytes_);
  SmallVector<std::byte*, 8> bases = {arena->memory.data()};
  SmallVector<ArrayGuard, 4> guards;
  for (size_t i = 0; i < inputs.size(); ++i)
    bases.push_back(reads_input_[i] ? guards.emplace_back(ArrayGuard::read(inputs[i].dense(), device_)).data : nullptr);
  Values results;
  for (const Type& type : outputs_) {
    const NDArray& result = results.emplace_back(NDArray(type.dtype, to_shape(type.shape), device_)).dense();
    bases.push_back(guards.emplace_back(ArrayGuard::write(result, device_)).data);
  }
  arena->scratch.reset();
  const ScratchArena::Use use(arena->scratch);
  run_steps(bases.data(), &arena->scratch, profile);
  arena->scratch.grow();
  return results;
}

}  // namespace ndg::core
