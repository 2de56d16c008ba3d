// These are the readers and writers behind matrix_file.h. A matrix is of float64, int64 or uint64: an array in C order,
// or CSR with no stored zeros.
#pragma once

#include <span>

#include "formats/matrices/lines.h"
#include "formats/matrices/matrix_file.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core {

inline constexpr std::string_view kMarketBanner = "%%MatrixMarket";

NDArray read_csv(std::span<const Line> lines, const MatrixFile& file);
Value read_matrix_market(std::span<const Line> lines, const MatrixFile& file);
Value read_ijv(std::span<const Line> lines, const MatrixFile& file);

std::string csv_of(const View& matrix, const MatrixFile& file);
std::string matrix_market_of(const SparseMatrix& matrix);
std::string ijv_of(const SparseMatrix& matrix);

}  // namespace ndg::core
