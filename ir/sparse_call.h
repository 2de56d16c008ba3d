#pragma once

#include "ir/op_decl.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core {

// A sparse rule is given this. Unlike a composite, the rule sees data, since data decides the count of entries.
struct SparseCall {
  const Call& call;
  const Values& inputs;
  Device device;
  // Runs any op, on the same device.
  std::function<Values(const OpDecl&, const Values&, const Attributes&)> run;

  Value operator[](size_t index) const { return index < inputs.size() ? inputs[index] : Value(); }
};

}  // namespace ndg::core
