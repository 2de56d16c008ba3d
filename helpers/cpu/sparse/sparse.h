#pragma once

#include "helpers/sparse/problems.h"

namespace ndg::core::helpers::cpu {

// Computes c = a b, where b and c are dense and C-contiguous.
void multiply_sparse(const sparse::Compressed& a, const View& b, const View& c);
// All three matrices are CSR.
void multiply_sparse(const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                     const sparse::AllocateEntries& allocate);

}  // namespace ndg::core::helpers::cpu
