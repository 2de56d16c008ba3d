// Ops that are made from other ops, on demand.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// An op with some optional inputs and the attributes of `source`. It is defined once for each derivation.
const OpDecl& derived_op(const OpDecl& source, const std::string& derivation, size_t inputs,
                         const std::function<void(OpDecl&)>& define);

// The call of `op` on the first inputs of a derived op's call.
Call forward_call(const OpDecl& op, const Call& call, size_t inputs);

// The measure of `op`, for an op whose first inputs, as many as `count_own` gives, are those of `op`.
std::optional<DataDependentSize> borrowed_size_rule(const OpDecl& op, std::function<size_t(const Call&)> count_own);

// The op that gives what the measure of `op` finds, from this many inputs.
const OpDecl& size_finding_op(const OpDecl& op, size_t inputs);

}  // namespace ndg::core
