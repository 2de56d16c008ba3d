// For a small array, tracing an op's formula and cutting it into tiles costs ten times as much as the work. So each
// thread keeps what it has prepared for its recent calls.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// Runs a pure expression or a user's composite of one result on the CPU. It returns nothing for a call that must go the
// usual way.
std::optional<NDArray> run_prepared(const OpDecl& op, const NamedAttributes& attributes,
                                    std::span<const Value* const> inputs);

}  // namespace ndg::core
