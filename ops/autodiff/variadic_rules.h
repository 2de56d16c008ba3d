#pragma once

#include "ir/op_decl.h"

namespace ndg::core::rules {

// The gradient of every input, for the ops that may have thousands. Finding each alone would take quadratic time.
// It gives nothing for any other op.
Vars for_all_inputs(const Backward& at);

}  // namespace ndg::core::rules
