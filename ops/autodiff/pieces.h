// The gradient of a slice or a lookup is as large as the array that it read. For an array that many of them read, that
// would be quadratic, as it would for one that a loop reads a part of at each step. So each gives only the positions
// that it read and their gradients, and those are scattered together.
#pragma once

#include <map>

#include "ir/graph.h"
#include "ir/op_decl.h"

namespace ndg::core {

// Derives an op from a gradient op that is wanted for the first input. After the results of `gradient`, the op gives
// positions in C order and their gradients. If the forward op selects a small piece, the first result is none, and
// otherwise those two are. After the inputs of `gradient`, the op may be given the own_positions of the first, so that
// a loop makes those only once.
const OpDecl& in_pieces(const OpDecl& gradient);

// Finds the nodes of a loop's body that may select another piece of a captured value at each step, always of one shape.
// The result maps the first output of each to that value, as the outer graph names it.
std::map<ValueId, ValueId> lookups_in(const Node& loop);

// These are the bodies of own_positions and gradient_from_pieces.
Var number_positions(const Inputs& x, const Call& call);
Var scatter_pieces(const Inputs& x, const Call& call);

}  // namespace ndg::core
