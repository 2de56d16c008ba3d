#pragma once

#include "graph/runtime/model.h"

namespace ndg::core {

// Holds the arrays that a run's caller gives for some of its results.
class OwnedOutputs {
 public:
  // Adds to the wanted values those that `out` names.
  OwnedOutputs(const Model& model, const NamedValues& out, ValueIds& wanted);

  // Returns the arrays that a plan may write while it reads these inputs. They run parallel to the wanted values.
  Values apart_from(const Values& inputs) const;
  // Copies the results that are not there already into the arrays, and returns those in their place.
  Values deliver(Values results) const;

 private:
  Values arrays_;
  std::vector<std::string> names_;
  Device device_;
};

}  // namespace ndg::core
