#pragma once

#include "graph/runtime/model.h"
#include "libnd4j/platform/path.h"

namespace ndg::core {

// Reads a .npy file, one of ND4J's, SciPy's or CNTK's, or a matrix as text. The content tells them apart. See
// read_matrix for `wants_sparse`.
Value read_array(const Path& path, bool wants_sparse = false);
// The name's extension chooses among CSV, MatrixMarket, ijv, and SciPy's and CNTK's forms.
void write_matrix_by_extension(const Path& path, const Value& matrix);

// Reads an .npz archive or a safetensors file. The content tells them apart.
NamedValues read_arrays(const Path& path);
// The name's ending chooses between the two.
void write_arrays(const Path& path, const NamedValues& arrays);

}  // namespace ndg::core
