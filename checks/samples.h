// These turn an op's declared samples into calls that can be run.
#pragma once

#include <string>
#include <vector>

#include "checks/arrays.h"
#include "graph/eager/dispatch.h"

namespace ndg::core::checks {

// This makes random ops repeat their draws.
void restart_generator();

struct SampleCall {
  const OpDecl* op;
  Values inputs;
  NamedAttributes attributes;

  // The generator is restarted first.
  Values run(const RunOptions& options, const Values& outputs = {}) const;
  bool sizes_depend_on_data() const;
  SampleCall in_layout(Layout layout) const;
};

// Inputs that fix no dtype get this one.
SampleCall make_call(const OpDecl& op, const Sample& sample, DType dtype);
// Returns the dtypes that all those inputs accept, or just one if there are no such inputs.
std::vector<DType> dtypes_of(const OpDecl& op, const Sample& sample);

// The call is in float32, if the op takes that.
SampleCall make_call(const OpDecl& op, const Sample& sample);
// Adds inputs of the call's types to the builder.
Vars inputs_on(Builder& builder, const SampleCall& call);

}  // namespace ndg::core::checks
