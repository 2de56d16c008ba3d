#pragma once

#include "graph/compiler/plan/plan.h"
#include "graph/compiler/steps/step_stage.h"
#include "graph/sessions/state_layout.h"
#include "libnd4j/array/reused_arrays.h"
#include "libnd4j/memory/caches.h"

namespace ndg::core {

// Views the first elements along an axis, such as the part of a cache that is filled.
NDArray start_of(const NDArray& array, int64_t axis, int64_t length);

// A session keeps these arrays at fixed addresses from step to step. They hold nothing that it could not do without.
struct StepMemory {
  StepMemory(Device device, int64_t first_capacity) : arenas(device), capacity(first_capacity) {}

  ArenaPool arenas;
  int64_t capacity;
  Values buffers;  // For each state, this is a whole cache, or the array that the next step will write.
  LruCache<uint64_t, Values, NoMutex> inputs{4};  // The keys are plans' numbers.
  Value tokens;
  ReusedArrays of_lengths;
  ScratchArena scratch{Device::cpu()};
};

// A stepper computes one step of a model with state. It never changes, so sessions share it and its plans.
class Stepper {
 public:
  // The graph is given these inputs and values, which choose the next tokens from its logits.
  struct Choice {
    size_t settings;
    size_t top_k;
    ValueId likeliest;
    ValueId sampled;
    ValueId filtered;
  };

  Stepper(const Model& source, const StatePairs& pairs, std::optional<DType> cache_dtype);
  ~Stepper();

  const Model& model() const { return model_; }
  const StateLayout& layout() const { return layout_; }
  const std::optional<Choice>& choice() const { return choice_; }

  // `inputs` runs parallel to the graph's, and its states become the next ones. Those that it had stay as they were. No
  // wanted value is a state's output, and the offered arrays are as for Model::compute.
  Values run(Values& inputs, const ValueIds& wanted, const Values& offered, StepMemory& memory, Profile* profile) const;

 private:
  struct Task;
  struct Variant;
  struct Request;

  Graph with_choice(const Graph& source);
  std::optional<Values> run_in_place(const Request& request, Values& inputs, StepMemory& memory,
                                     Profile* profile) const;
  std::optional<LiveValues> live_values(const Work& work, const Values& inputs) const;
  void complete_empty_caches(Values& inputs) const;
  Values placed(const Variant& variant, const Plan& plan, SizeBinding sizes, const Values& inputs, StepMemory& memory,
                Profile* profile) const;

  StateLayout layout_;
  std::optional<Choice> choice_;
  Model model_;
  StepForm form_;
  std::vector<size_t> caches_;  // These are the numbers of the states in the form.
  std::vector<int> input_of_value_;
  std::vector<bool> is_state_;
  mutable LruCache<ValueIds, Task> tasks_{16};
  mutable LruCache<std::monostate, const std::vector<Shape>> cache_shapes_{1};
  mutable ArenaPool arenas_;
  Trimmable trimmable_;
};

}  // namespace ndg::core
