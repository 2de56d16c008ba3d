#include "graph/compiler/plan/plan.h"

#include <atomic>

#include "graph/backends/backend.h"
#include "graph/compiler/plan/planner.h"
#include "libnd4j/deferred_error.h"
#include "libnd4j/interruption.h"

namespace ndg::core {
namespace {

std::atomic<uint64_t> plans_made = 0;

bool can_hold(const Value& offer, const Type& type, Device device) {
  if (!offer.is_dense()) return false;
  const NDArray& array = offer.dense();
  return array.dtype() == type.dtype && to_dims(array.shape()) == type.shape &&
         is_c_contiguous(array.shape(), array.strides()) && array.buffer()->accepts_writes_on(device);
}

}  // namespace

std::vector<PlanInput> plan_inputs(const Values& arrays) {
  std::vector<PlanInput> inputs;
  for (const Value& array : arrays) inputs.push_back({array.dense()});
  return inputs;
}

Plan::Plan(const Graph& graph, SizeBinding sizes, const std::vector<PlanInput>& inputs, Constants& constants,
           const CompileOptions& options, size_t bound_outputs, std::span<const Axes> output_orders)
    : number_(++plans_made), device_(options.device), graph_(&graph), sizes_(sizes.begin(), sizes.end()) {
  Planner(*this, graph, sizes_, constants, options).plan(inputs, bound_outputs, output_orders);
}

void Plan::run_steps(size_t first, size_t end, std::byte* const* bases, ScratchArena* scratch, Profile* profile) const {
  constexpr int kStepsBetweenPolls = 8;
  const std::span<const Step> steps = std::span(steps_).subspan(first, end - first);
  if (steps.empty()) return poll_interruption();
  SmallVector<std::byte*, 16> operands(max_operands_);
  const Step* current = steps.data();
  const auto run_step = [&](const Step& step) {
    current = &step;
    if ((current - steps_.data()) % kStepsBetweenPolls == 0) poll_interruption();
    for (size_t i = 0; i < step.operand_count; ++i) {
      const auto [base, offset] = operands_[step.first_operand + i];
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      operands[i] = base == Location::kNoBase ? reinterpret_cast<std::byte*>(offset) : bases[base] + offset;
    }
    step.kernel->run({operands.data(), scratch});
    if (scratch != nullptr) scratch->reset();
  };
  ErrorContext::run([&] { return current->node->describe(); },
                    [&] {
                      if (profile == nullptr) return void(std::ranges::for_each(steps, run_step));
                      for (const Step& step : steps) {
                        Types results;
                        for (const ValueId id : step.node->outputs)
                          results.push_back({*graph_->values[id].dtype, bound(*graph_->values[id].shape, sizes_)});
                        const auto start = profile->now();
                        run_step(step);
                        profile->record(*step.node, step.kernel->name(), results, start);
                      }
                    });
}

Values Plan::run(const Values& inputs, ArenaPool& arenas, Profile* profile, const Values& offered) const {
  SmallVector<std::byte*, 8> bases = {nullptr};
  SmallVector<ArrayAccess, 4> accesses;
  accesses.reserve(inputs.size() + outputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const NDArray& input = inputs[i].dense();
    bases.push_back(input_uses_[i] != Use::None ? accesses.emplace_back(ArrayAccess::read(input, device_)).data
                                                : nullptr);
    // The read has pinned the cache's contents on the device, and this makes any other copy of them stale.
    if (input_uses_[i] == Use::Updated) ArrayAccess::write(input, device_);
  }
  Values results;
  for (const Type& type : outputs_) {
    const Value offer = results.size() < offered.size() ? offered[results.size()] : Value();
    const NDArray& result =
        results
            .emplace_back(can_hold(offer, type, device_) ? offer : NDArray(type.dtype, to_shape(type.shape), device_))
            .dense();
    bases.push_back(accesses.emplace_back(ArrayAccess::write(result, device_)).data);
  }
  backend_for(device_).run(*this, {bases.data(), bases.size()}, arenas, profile);
  return results;
}

}  // namespace ndg::core
