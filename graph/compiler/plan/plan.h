#pragma once

#include "graph/compiler/plan/arena.h"
#include "graph/compiler/stage.h"
#include "graph/runtime/profile.h"

namespace ndg::core {

// It is given the first element of each of its step's operands.
using Kernel = std::function<void(std::byte* const* operands)>;

// What a plan knows about an input: its layout, and its contents if they never change.
struct InputLayout {
  NDArray array;
  bool is_constant = false;
};
std::vector<InputLayout> layouts_of(const Values& inputs);

// A typed graph for one set of sizes and input strides, as a flat list of kernels over one arena. It never changes.
class Plan {
 public:
  // The graph must outlive it.
  Plan(const Graph& graph, SizeBinding sizes, const std::vector<InputLayout>& inputs, Constants& constants,
       const CompileOptions& options);

  // The results are fresh, and in C order.
  Values run(const Values& inputs, ArenaPool& arenas, Profile* profile) const;

  // `bases` holds its arena, and the first elements of its inputs and its outputs.
  void run_steps(std::byte* const* bases, ScratchArena* scratch = nullptr, Profile* profile = nullptr) const;
  // The same, as a region in a step of the running plan.
  void run_inside(std::byte* const* bases) const;
  int64_t arena_bytes() const { return arena_bytes_; }
  int64_t step_count() const { return std::ssize(steps_) + inner_steps_; }

 private:
  friend class Planner;

  // A constant has no base, and its offset is its address.
  struct Place {
    static constexpr int kNoBase = -1;
    int base;
    intptr_t offset;
  };

  struct Step {
    Kernel kernel;
    size_t first_operand;
    size_t operand_count;
    const Node* node;
    std::string_view label;
  };

  // Of an input or a result, whose base is `origin` bytes into it.
  struct CopyInArena {
    int base;
    int64_t origin;
    int64_t bytes;
    int64_t offset;
  };

  void run_some(std::span<const Step> steps, std::byte* const* bases, ScratchArena* scratch, Profile* profile) const;
  void replay(std::span<std::byte* const> bases, ArenaPool::Arena& arena) const;

  uint64_t number_;
  Device device_;
  const Graph* graph_;
  std::vector<int64_t> sizes_;
  std::vector<Step> steps_;
  std::vector<Place> operands_;
  size_t max_operands_ = 0;
  int64_t inner_steps_ = 0;
  int64_t arena_bytes_ = 0;
  int64_t replay_arena_bytes_ = 0;  // 0 if it is never replayed.
  std::vector<CopyInArena> copies_in_arena_;
  Types outputs_;
  std::vector<bool> reads_input_;
  std::vector<ArrayAccess> constants_;
  std::vector<std::shared_ptr<const void>> converted_constants_;
};

}  // namespace ndg::core
