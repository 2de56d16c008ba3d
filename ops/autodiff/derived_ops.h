// Ops that are made from other ops, on demand.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// Returns an op with some optional inputs and the attributes of `source`. It is defined once for each derivation.
const OpDecl& derived_op(const OpDecl& source, const std::string& derivation, size_t inputs,
                         const std::function<void(OpDecl&)>& define);

// Returns the call of `op` on the first inputs of a derived op's call.
Call forward_call(const OpDecl& op, const Call& call, size_t inputs);

// Returns the data-dependent size rule of `op`, for an op whose first inputs, as many as `count_own` gives, are those
// of `op`.
std::optional<DataDependentSize> borrowed_size_rule(const OpDecl& op, std::function<size_t(const Call&)> count_own);

// Returns the op that computes the data-dependent size of `op` from this many inputs.
const OpDecl& size_finding_op(const OpDecl& op, size_t inputs);

}  // namespace ndg::core
