// The gradient of a slice or a lookup is as large as the array that it read. For an array that many of them read, that
// would be quadratic. So each gives only the places that it read and their gradients, and those are scattered together.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// A gradient op that is wanted for the first input. After the results of `gradient`, it gives places in C order and
// their gradients. If the forward op selects a small piece, its first result is none, and otherwise those two are.
const OpDecl& in_pieces(const OpDecl& gradient);

// The body of gradient_from_pieces.
Var scatter_pieces(const Inputs& x, const Call& call);

}  // namespace ndg::core
