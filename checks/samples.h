// From an op's declared samples to calls that can be run.
#pragma once

#include <string>
#include <vector>

#include "checks/arrays.h"
#include "graph/eager/dispatch.h"

namespace ndg::core::checks {

// So that random ops repeat.
void restart_generator();

struct SampleCall {
  const OpDecl* op;
  Values inputs;
  NamedAttributes attributes;

  // It restarts the generator first.
  Values run(const RunOptions& options, const Values& outputs = {}) const;
  bool sizes_depend_on_data() const;
  SampleCall in_layout(Layout layout) const;
};

// Inputs that fix no dtype get this one.
SampleCall make_call(const OpDecl& op, const Sample& sample, DType dtype);
// The dtypes that all those inputs accept; just one, if there are no such inputs.
std::vector<DType> dtypes_of(const OpDecl& op, const Sample& sample);

// In float32, if the op takes it.
SampleCall make_call(const OpDecl& op, const Sample& sample);
// Of the call's types.
Vars inputs_on(Builder& builder, const SampleCall& call);

}  // namespace ndg::core::checks
