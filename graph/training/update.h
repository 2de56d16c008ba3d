#pragma once

#include "graph/training/configuration.h"
#include "ir/value.h"

namespace ndg::core {

Values clipped(Values gradients, const Clipping& clipping, Device device);

// An update is one step's change to any weight: the penalties, the updater and the subtraction, as one pass over
// memory.
class Update {
 public:
  explicit Update(const TrainingConfiguration& configuration);

  // `held` is a weight and then its updater's state. It returns the next of each, and changes none.
  // For a sparse gradient, those are sparse too, and hold only the elements that change. The weight is not finite
  // wherever the gradient or the state is not, so it is all that needs checking. `steps` counts its updates so far.
  Values apply(const Value& gradient, const Values& held, int64_t steps, Device device) const;

 private:
  Values apply_to_all(const NDArray& gradient, const Values& held, int64_t steps, Device device) const;

  const OpDecl& op_;
  Attributes attributes_;
  bool minimizes_;
  std::optional<double> l1_;
  std::optional<double> l2_;
  std::optional<double> decay_;
};

}  // namespace ndg::core
