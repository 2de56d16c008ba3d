#pragma once

#include "helpers/epilogue.h"
#include "loops/formula.h"

namespace ndg::core {

// Returns the formula of the op that an epilogue's activation stands for.
Expr activated(const helpers::Activation& activation, const Expr& x);

}  // namespace ndg::core
