// The sparse rules of CNTK's own ops.
#pragma once

#include "ops/sparse/rules.h"

namespace ndg::core::sparse_rules {

Values cntk_momentum(const SparseCall& at);
Values column_convolution(const SparseCall& at);
Values tensor_shuffle(const SparseCall& at);

}  // namespace ndg::core::sparse_rules
