#pragma once

#include <optional>
#include <string_view>

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

// Every format keeps a matrix by lines, which are its rows or its columns.
struct SparseFormat {
  int64_t axis = 0;       // The axis is 0 if the lines are rows.
  bool is_block = false;  // A block format keeps some lines in full, and not some entries of each.

  static constexpr SparseFormat csr() { return {}; }
  // Reads "csr", "csc", "block_row" or "block_column".
  static SparseFormat parse(std::string_view name);
  SparseFormat compressed() const { return {axis, false}; }

  bool operator==(const SparseFormat&) const = default;
};
std::string_view format_as(SparseFormat format);

// A sparse matrix's arrays are C-contiguous, have one home, and never change, so no kernel checks them again. The
// indices and offsets are int32.
struct SparseMatrix {
  static constexpr int64_t kMaxSize = (int64_t{1} << 31) - (1 << 16);  // This also limits the entries.
  // This limit is for a file that has no offsets, in which a few bytes could declare any number of lines.
  static constexpr int64_t kMaxDeclaredLines = 1 << 25;

  SparseFormat format;
  Shape shape;
  NDArray values;                  // The shape is [entries], or [blocks, line length].
  NDArray indices;                 // These are the positions within each line, or the blocks' lines, and rise strictly.
  std::optional<NDArray> offsets;  // Line i runs from offsets[i] to offsets[i + 1]. Block formats have none.

  DType dtype() const { return values.dtype(); }
  Device home() const { return values.home(); }
  int64_t lines() const { return shape[format.axis]; }
  int64_t line_length() const { return shape[1 - format.axis]; }

  // The results share their arrays with this matrix. `others` must have the shape of the values, and sets the home.
  SparseMatrix transposed() const;
  SparseMatrix with_values(const NDArray& others) const;
  SparseMatrix with_home(Device device) const;
};

// Fails for a shape that no sparse matrix can have.
void check_sparse_shape(const Shape& shape);

}  // namespace ndg::core
