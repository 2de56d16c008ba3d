#include "libnd4j/array/sparse_matrix.h"

#include <algorithm>
#include <array>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"csr", "csc", "block_row", "block_column"};

}  // namespace

SparseFormat SparseFormat::parse(std::string_view name) {
  const int64_t number = std::ranges::find(kNames, name) - kNames.begin();
  require(number < std::ssize(kNames), "attribute 'format': expected csr, csc, block_row or block_column, got {:?}",
          name);
  return {number % 2, number >= 2};
}

std::string_view format_as(SparseFormat format) { return kNames.at(format.axis + (format.is_block ? 2 : 0)); }

SparseMatrix SparseMatrix::transposed() const {
  return {{1 - format.axis, format.is_block}, {shape[1], shape[0]}, values, indices, offsets};
}

SparseMatrix SparseMatrix::with_values(const NDArray& others) const {
  return SparseMatrix{format, shape, others, indices, offsets}.with_home(others.home());
}

SparseMatrix SparseMatrix::with_home(Device device) const {
  return {format, shape, values.with_home(device), indices.with_home(device),
          offsets ? std::optional(offsets->with_home(device)) : std::nullopt};
}

void check_sparse_shape(const Shape& shape) {
  const auto fits = [](int64_t size) { return size >= 0 && size <= SparseMatrix::kMaxSize; };
  require(shape.size() == 2 && std::ranges::all_of(shape, fits),
          "a sparse matrix has two sizes, each from 0 to {}, and not the shape {}", SparseMatrix::kMaxSize, shape);
  element_count(shape);
}

}  // namespace ndg::core
