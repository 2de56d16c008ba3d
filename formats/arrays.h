#pragma once

#include <filesystem>

#include "libnd4j/ndarray.h"

namespace ndg::core {

// A .npy file, one of ND4J's or CNTK's, or a matrix as text. It tells them apart by content.
NDArray read_array(const std::filesystem::path& path);
// The name's extension chooses among CSV, MatrixMarket, ijv and CNTK's form.
void write_matrix_by_extension(const std::filesystem::path& path, const NDArray& matrix);

}  // namespace ndg::core
