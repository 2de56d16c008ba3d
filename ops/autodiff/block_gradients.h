#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// Derives an op from a gradient op of one result. That result is block-sparse if it comes from a lookup in a matrix, or
// from a matmul with a sparse one. Otherwise the op gives what `gradient` does.
const OpDecl& in_blocks(const OpDecl& gradient);

}  // namespace ndg::core
