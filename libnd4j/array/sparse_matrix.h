#pragma once

#include <optional>
#include <string_view>

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

// Each keeps a matrix by lines, which are its rows or its columns.
struct SparseFormat {
  int64_t axis = 0;       // 0 if the lines are rows.
  bool is_block = false;  // Whether it has some lines in full, rather than some entries of each.

  static constexpr SparseFormat csr() { return {}; }
  // Reads "csr", "csc", "block_row" or "block_column".
  static SparseFormat parse(std::string_view name);
  SparseFormat compressed() const { return {axis, false}; }

  bool operator==(const SparseFormat&) const = default;
};
std::string_view format_as(SparseFormat format);

// Its arrays are C-contiguous, have one home, and never change, so no kernel checks them again. The indices and offsets
// are int32.
struct SparseMatrix {
  static constexpr int64_t kMaxSize = (int64_t{1} << 31) - (1 << 16);  // And the most entries.
  // For a file that has no offsets, in which a few bytes could declare any number.
  static constexpr int64_t kMaxDeclaredLines = 1 << 25;

  SparseFormat format;
  Shape shape;
  NDArray values;                  // [entries], or [blocks, line length].
  NDArray indices;                 // The places in each line, or the blocks' lines. They rise strictly.
  std::optional<NDArray> offsets;  // Where each line starts, and the last ends. Blocks have none.

  DType dtype() const { return values.dtype(); }
  Device home() const { return values.home(); }
  int64_t lines() const { return shape[format.axis]; }
  int64_t line_length() const { return shape[1 - format.axis]; }

  // These share their arrays with this one. `others` is of the shape of the values, and of their home.
  SparseMatrix transposed() const;
  SparseMatrix with_values(const NDArray& others) const;
  SparseMatrix with_home(Device device) const;
};

// Fails for a shape that no sparse matrix can have.
void check_sparse_shape(const Shape& shape);

}  // namespace ndg::core
