// The gradient of a slice or a lookup is as large as the array that it read. For an array that many of them read, that
// would be quadratic, as it would for one that a loop reads a part of at each step. So each gives only the places that
// it read and their gradients, and those are scattered together.
#pragma once

#include <map>

#include "ir/graph.h"
#include "ir/op_decl.h"

namespace ndg::core {

// A gradient op that is wanted for the first input. After the results of `gradient`, it gives places in C order and
// their gradients. If the forward op selects a small piece, its first result is none, and otherwise those two are.
// After the inputs of `gradient` it may be given the own_places of the first, so that a loop makes those only once.
const OpDecl& in_pieces(const OpDecl& gradient);

// The nodes of a loop's body that may select another piece of a captured value at each step, always of one shape. For
// the first output of each, it gives that value as the outer graph names it.
std::map<ValueId, ValueId> lookups_in(const Node& loop);

// The bodies of own_places and gradient_from_pieces.
Var number_positions(const Inputs& x, const Call& call);
Var scatter_pieces(const Inputs& x, const Call& call);

}  // namespace ndg::core
