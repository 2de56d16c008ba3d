#pragma once

#include "graph/training/batches.h"
#include "graph/training/configuration.h"

namespace ndg::core {

// Returns each gradient times a factor, plus its total if there are any, in float32 or wider. It may write in place.
Values added_up(Values gradients, double factor, const Values& totals, Device device);

// An update is one step's change to any weight of a group: the penalties, the updater and the subtraction, as one pass
// over memory.
class Update {
 public:
  Update(const TrainingConfiguration& configuration, size_t group);

  // `held` is a weight and then its updater's state. It returns the next of each, and changes none.
  // For a sparse gradient, those are sparse too, and hold only the elements that change. The weight is not finite
  // wherever the gradient or the state is not, so it is all that needs checking. `steps` counts its updates so far.
  Values apply(const Value& gradient, const Values& held, int64_t steps, Device device) const;

  // These do the same for many weights at once, in place. Each set is what is held and then the gradient, and the sets
  // are listed by their counts of updates. The check finds whether the update would keep every number finite.
  using Sets = std::map<int64_t, ArraySets>;
  bool add_check(Batches& batches, const Sets& sets) const;
  bool add_in_place(Batches& batches, const Sets& sets) const;

 private:
  // The formula's inputs are what is held, and then the gradient.
  Exprs next_values(Formula& formula, const Values& inputs, int64_t steps) const;
  Values apply_to_all(const NDArray& gradient, const Values& held, int64_t steps, Device device) const;

  const OpDecl& op_;
  Attributes attributes_;
  bool minimizes_;
  std::optional<double> l1_;
  std::optional<double> l2_;
  std::optional<double> decay_;
};

}  // namespace ndg::core
