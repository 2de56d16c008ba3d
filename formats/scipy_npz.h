// A sparse matrix in a .npz archive is several arrays, as SciPy saves it. Their names start with the matrix's and a
// dot, unless its own is empty.
#pragma once

#include "graph/runtime/model.h"

namespace ndg::core {

// Blocks become CSR or CSC.
NamedValues with_sparse_matrices_in_parts(const NamedValues& values);
NamedValues with_sparse_matrices_joined(NamedValues arrays);

}  // namespace ndg::core
