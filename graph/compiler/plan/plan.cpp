#include "graph/compiler/plan/plan.h"

#include <atomic>

#include "graph/compiler/plan/planner.h"
#include "helpers/cuda/indexing/blocks.h"
#include "libnd4j/deferred_error.h"
#include "libnd4j/interruption.h"

namespace ndg::core {
namespace {

std::atomic<uint64_t> plans_made = 0;
thread_local ScratchArena* running_scratch = nullptr;

class RunningScratch {
 public:
  explicit RunningScratch(ScratchArena* scratch) : outer_(std::exchange(running_scratch, scratch)) {}
  ~RunningScratch() { running_scratch = outer_; }
  RunningScratch(const RunningScratch&) = delete;
  RunningScratch& operator=(const RunningScratch&) = delete;

 private:
  ScratchArena* outer_;
};

}  // namespace

std::vector<InputLayout> layouts_of(const Values& inputs) {
  std::vector<InputLayout> layouts;
  for (const Value& input : inputs) layouts.push_back({input.dense()});
  return layouts;
}

Plan::Plan(const Graph& graph, SizeBinding sizes, const std::vector<InputLayout>& inputs, Constants& constants,
           const CompileOptions& options)
    : number_(++plans_made), device_(options.device), graph_(&graph), sizes_(sizes.begin(), sizes.end()) {
  Planner(*this, graph, sizes_, constants, options).plan(inputs);
}

void Plan::run_steps(std::byte* const* bases, ScratchArena* scratch, Profile* profile) const {
  const RunningScratch running(scratch);
  run_some(steps_, bases, scratch, profile);
}

void Plan::run_inside(std::byte* const* bases) const { run_some(steps_, bases, running_scratch, nullptr); }

void Plan::run_some(std::span<const Step> steps, std::byte* const* bases, ScratchArena* scratch,
                    Profile* profile) const {
  constexpr int kStepsBetweenPolls = 8;
  if (steps.empty()) return poll_interruption();
  SmallVector<std::byte*, 16> operands(max_operands_);
  const Step* current = steps.data();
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
                      if (profile == nullptr) return void(std::ranges::for_each(steps, run_step));
                      for (const Step& step : steps) {
                        Types results;
                        for (const ValueId id : step.node->outputs)
                          results.push_back({*graph_->values[id].dtype, bound(*graph_->values[id].shape, sizes_)});
                        const auto start = profile->now();
                        run_step(step);
                        profile->record(*step.node, step.label, results, start);
                      }
                    });
}

void Plan::replay(std::span<std::byte* const> bases, ArenaPool::Arena& arena) const {
  SmallVector<std::byte*, 8> fixed(bases.size(), arena.memory.data());
  std::vector<helpers::cuda::BlockCopy> arriving;
  std::vector<helpers::cuda::BlockCopy> leaving;
  for (const auto& [base, origin, bytes, offset] : copies_in_arena_) {
    std::byte* own = arena.memory.data() + offset;
    fixed[base] = own + origin;
    if (base <= std::ssize(reads_input_)) {
      arriving.push_back({bases[base] - origin, own, bytes});
    } else {
      leaving.push_back({own, bases[base], bytes});
    }
  }
  const auto own =
      arena.replays.find_or_make([&](const auto& each) { return each.first == number_; },
                                 [&] { return std::make_shared<std::pair<uint64_t, Replay>>(number_, Replay()); });
  CudaDriver& driver = cuda_driver(device_);
  const auto launch = [&] {
    helpers::cuda::copy_blocks(device_, arriving);
    own->second.run(driver, steps_.size(), [&](size_t first, size_t end) {
      run_some(std::span(steps_).subspan(first, end - first), fixed.data(), &arena.scratch, nullptr);
    });
    helpers::cuda::copy_blocks(device_, leaving);
  };
  poll_interruption();
  if (own->second.is_whole()) return driver.run_beside_others(launch);
  const RunningScratch running(&arena.scratch);
  launch();
  if (!arena.scratch.is_outgrown()) return;
  arena.replays.clear(own->second.is_recorded() ? nullptr : own.get());
  arena.scratch.grow();
}

Values Plan::run(const Values& inputs, ArenaPool& arenas, Profile* profile) const {
  SmallVector<std::byte*, 8> bases = {nullptr};
  SmallVector<ArrayAccess, 4> guards;
  for (size_t i = 0; i < inputs.size(); ++i)
    bases.push_back(reads_input_[i] ? guards.emplace_back(ArrayAccess::read(inputs[i].dense(), device_)).data
                                    : nullptr);
  Values results;
  for (const Type& type : outputs_) {
    const NDArray& result = results.emplace_back(NDArray(type.dtype, to_shape(type.shape), device_)).dense();
    bases.push_back(guards.emplace_back(ArrayAccess::write(result, device_)).data);
  }
  const bool replays = replay_arena_bytes_ > 0 && profile == nullptr;
  if (device_.is_cuda() && !replays) {
    // A GPU's pool lends a block as cheaply, and other work can then have it.
    const Memory arena(device_, arena_bytes_);
    bases[0] = arena.data();
    IndexChecks(device_).run([&] { run_steps(bases.data(), nullptr, profile); });
    return results;
  }
  const ArenaPool::Loan arena = arenas.borrow(replays ? replay_arena_bytes_ : arena_bytes_);
  arena->scratch.reset();
  const ScratchArena::Use use(arena->scratch);
  if (replays) {
    arena->index_checks.run([&] { replay({bases.data(), bases.size()}, *arena); });
    return results;
  }
  bases[0] = arena->memory.data();
  run_steps(bases.data(), &arena->scratch, profile);
  arena->scratch.grow();
  return results;
}

}  // namespace ndg::core
