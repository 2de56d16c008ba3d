#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// A gradient op of one result, which it gives in blocks if that comes from a lookup in a matrix, or from a product with
// a sparse one. Otherwise it gives what `gradient` does.
const OpDecl& in_blocks(const OpDecl& gradient);

}  // namespace ndg::core
