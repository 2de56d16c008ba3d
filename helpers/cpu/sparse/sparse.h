#pragma once

#include "helpers/sparse/problems.h"

namespace ndg::core::helpers::cpu {

// Both views are C-contiguous.
void multiply_sparse(const sparse::Compressed& a, const View& b, const View& c);
// All three are by rows.
void multiply_sparse(const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                     const sparse::AllocateEntries& allocate);

}  // namespace ndg::core::helpers::cpu
