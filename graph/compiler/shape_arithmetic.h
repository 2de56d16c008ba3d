// Shape folding: the small integer arrays from which a graph works out its shapes, evaluated on Dims.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// Whether an array of this type may be followed element by element.
bool may_hold_sizes(const Type& type);

// The elements of a node's one result, in C order, from those of its inputs. Nothing if the op is not one that shapes
// are computed with.
std::optional<Dims> evaluate_sizes(const Call& call, const std::vector<Dims>& inputs, const Type& result);

}  // namespace ndg::core
