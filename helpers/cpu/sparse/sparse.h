#pragma once

#include "helpers/sparse/problems.h"

namespace ndg::core::helpers::cpu {

// Both views are C-contiguous.
void multiply_sparse(const sparse::Compressed& a, const View& b, const View& product);
// All three are by rows.
void multiply_sparse(const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& product,
                     const sparse::AllocateEntries& allocate);

}  // namespace ndg::core::helpers::cpu
