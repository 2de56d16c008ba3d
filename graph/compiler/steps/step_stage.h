// A session's step is traced as one stage, and then split in two. The little that depends on the caches' length, such
// as a mask, runs on the host at each step. The rest sees only the caches' capacity, so one plan serves every length.
#pragma once

#include "graph/compiler/stage.h"

namespace ndg::core {

// All these name values of the source graph.
struct StepForm {
  ValueIds pasts;  // These are the KV caches, which grow along their third axis.
  ValueIds presents;
  ValueId mask = kAbsent;  // This input's last axis grows with them.
  std::optional<DType> cache_dtype{};
};

class StepStage {
 public:
  // Capacities are multiples of this.
  static constexpr int64_t kBucket = 256;

  // An input of the main graph is an input of the source, or else a result of the graph of lengths.
  struct Input {
    enum class Kind : uint8_t { Feed, Cache, OfLengths, Mask };  // A mask fills only the start of its last axis.

    Kind kind;
    int index;  // This is a value of the source, the number of a cache, or that of the result.
  };

  // The work gives the first `results` of its wanted values, and ends with the presents. Any between those only show
  // how the caches are read. `capacity` is what the caches have now.
  StepStage(const Graph& source, const Work& work, size_t results, const LiveValues& live, const StepForm& form,
            int64_t capacity, const PassContext& context);

  // Returns the sizes for these values, or nothing if they need another stage.
  std::optional<std::vector<int64_t>> bind(const LiveValues& live, int64_t capacity) const {
    return stage_.bind(live, {&capacity, 1});
  }

  // If this is false, the step must be a plain run, and nothing below is set.
  bool is_split() const { return is_split_; }

  Graph of_lengths;
  ValueIds read_for_lengths;  // These inputs of the source are that graph's.
  Graph main;                 // Its outputs are the results, and then the caches.
  std::vector<Input> inputs;
  Dim length;       // The caches are this long after the step.
  Dims plan_sizes;  // A plan of the main graph depends on no others.

 private:
  bool split(size_t results, const StepForm& form, const Dim& capacity, const PassContext& context);

  Stage stage_;
  bool is_split_ = false;
};

}  // namespace ndg::core
