// A graph works out its shapes in small integer arrays. Shape arithmetic evaluates those on symbolic sizes.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// Tells whether an array of this type may be followed element by element.
bool may_hold_sizes(const Type& type);

// Returns the elements of a node's one result, in C order, from those of its inputs. It returns nothing if the op has
// no rule for sizes.
std::optional<Dims> evaluate_sizes(const Call& call, const std::vector<Dims>& inputs, const Type& result);

}  // namespace ndg::core
