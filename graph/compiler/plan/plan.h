#pragma once

#include "graph/backends/kernel.h"
#include "graph/compiler/plan/arena.h"
#include "graph/compiler/stage.h"
#include "graph/runtime/profile.h"

namespace ndg::core {

// A plan knows the layout of an input, and its contents if they never change.
struct PlanInput {
  NDArray array;
  bool is_constant = false;
  bool is_bound = false;  // Its address seldom changes from run to run, so a CUDA graph may hold that.
  bool is_cache = false;  // A kernel may update it in place. The graph's last outputs are those updates.
};
std::vector<PlanInput> plan_inputs(const Values& arrays);

// A plan is a typed graph for one set of sizes and input strides, as a flat list of kernels over one arena. It never
// changes. Each operand lies at an offset from one of the bases: the arena, and then the first element of each input
// and of each output.
class Plan {
 public:
  // The steps touch `bytes` of an input or an output, whose base is `origin` bytes into those.
  struct External {
    int base;
    int64_t origin;
    int64_t bytes;
    bool is_input;
    bool is_bound;
  };

  // The graph must outlive the plan. Its first `bound_outputs` outputs are bound, as an input can be. If
  // `output_orders` is not empty, each result has its axes permuted by one of them.
  Plan(const Graph& graph, SizeBinding sizes, const std::vector<PlanInput>& inputs, Constants& constants,
       const CompileOptions& options, size_t bound_outputs = 0, std::span<const Axes> output_orders = {});

  // The results are in C order, and caches give none. An array that is offered for one holds it if its type and layout
  // suit, and the others are fresh. The offered arrays must overlap neither the inputs nor each other.
  Values run(const Values& inputs, ArenaPool& arenas, Profile* profile, const Values& offered = {}) const;

  // A back end's way of running a plan is made of the rest.
  void run_steps(std::byte* const* bases, ScratchArena* scratch = nullptr, Profile* profile = nullptr) const {
    run_steps(0, steps_.size(), bases, scratch, profile);
  }
  void run_steps(size_t first, size_t end, std::byte* const* bases, ScratchArena* scratch,
                 Profile* profile = nullptr) const;

  Device device() const { return device_; }
  uint64_t number() const { return number_; }  // No other plan of the process has the same.
  int64_t arena_bytes() const { return arena_bytes_; }
  size_t step_count() const { return steps_.size(); }
  const Kernel& kernel(size_t step) const { return *steps_[step].kernel; }
  // This also counts the steps of regions, as often as they will run.
  int64_t launch_count() const { return std::ssize(steps_) + inner_launches_; }
  std::span<const External> externals() const { return externals_; }

 private:
  friend class Planner;

  // A constant has no base, and its offset is its address.
  struct Location {
    static constexpr int kNoBase = -1;
    int base;
    intptr_t offset;
  };

  struct Step {
    std::unique_ptr<Kernel> kernel;
    size_t first_operand;
    size_t operand_count;
    const Node* node;
  };

  uint64_t number_;
  Device device_;
  const Graph* graph_;
  std::vector<int64_t> sizes_;
  std::vector<Step> steps_;
  std::vector<Location> operands_;
  size_t max_operands_ = 0;
  int64_t inner_launches_ = 0;
  int64_t arena_bytes_ = 0;
  std::vector<External> externals_;
  Types outputs_;
  enum class Use : uint8_t { None, Read, Updated };
  std::vector<Use> input_uses_;
  std::vector<ArrayAccess> constants_;
  std::vector<std::shared_ptr<const void>> converted_constants_;
};

}  // namespace ndg::core
