// From an op's declared samples to calls that tests can run.
#pragma once

#include <string>
#include <vector>

#include "tests_cpu/shared/support.h"

namespace ndg::core::test {

struct SampleCall {
  const OpDecl* op;
  Values inputs;
  NamedAttributes attributes;

  // The generator is seeded first, so that random ops repeat.
  Values run(const RunOptions& options, const Values& outputs = {}) const;
  SampleCall in_layout(Layout layout) const;
};

// Inputs that fix no dtype get this one.
SampleCall make_call(const OpDecl& op, const Sample& sample, DType dtype);
// The dtypes that all those inputs accept; just one, if there are no such inputs.
std::vector<DType> dtypes_of(const OpDecl& op, const Sample& sample);

// In float32, if the op takes it.
SampleCall make_call(const OpDecl& op, const Sample& sample);
std::vector<std::string> op_names();

}  // namespace ndg::core::test
