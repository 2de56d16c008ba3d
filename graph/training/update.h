#pragma once

#include "graph/training/configuration.h"
#include "ir/value.h"

namespace ndg::core {

Values clipped(Values gradients, const Clipping& clipping, Device device);

// One step's change to any weight: the penalties, the updater and the subtraction, as one pass over memory.
class Update {
 public:
  explicit Update(const TrainingConfiguration& configuration);

  // `held` is a weight and then its updater's state. It returns the next of each, and changes none.
  // For a sparse gradient, those are sparse too, and hold only the elements that change.
  Values apply(const Value& gradient, const Values& held, Device device) const;

 private:
  Values apply_to_all(const NDArray& gradient, const Values& held, Device device) const;

  const OpDecl& op_;
  Attributes attributes_;
  bool minimizes_;
  std::optional<double> l1_;
  std::optional<double> l2_;
  std::optional<double> decay_;
};

}  // namespace ndg::core
