// The readers and writers behind matrix_file.h. A matrix is a dense float64 array in C order.
#pragma once

#include <span>

#include "formats/matrices/matrix_file.h"
#include "formats/matrices/text.h"

namespace ndg::core {

inline constexpr std::string_view kMarketBanner = "%%MatrixMarket";

NDArray read_csv(std::span<const Line> lines, const MatrixFile& file);
NDArray read_matrix_market(std::span<const Line> lines);
NDArray read_ijv(std::span<const Line> lines, int64_t rows, int64_t columns);

std::string csv_of(const View& matrix, const MatrixFile& file);
std::string matrix_market_of(const View& matrix);
std::string ijv_of(const View& matrix);

int64_t count_non_zeros(const View& matrix);

}  // namespace ndg::core
