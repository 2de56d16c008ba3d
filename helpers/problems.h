// The plain forms to which work is brought before one device's kernel, or a vendor's library, sees it.
#pragma once

#include "libnd4j/array/view.h"

namespace ndg::core::helpers {

// A batch of matrices, each stored by rows or by columns.
struct Matrices {
  std::byte* data;
  bool by_columns;
  int64_t leading_stride;  // From one row, or column, to the next.
  int64_t batch_stride;    // It may be 0.

  int64_t row_stride() const { return by_columns ? 1 : leading_stride; }
  int64_t column_stride() const { return by_columns ? leading_stride : 1; }
};

// result[batch, rows, columns] = a[batch, rows, depth] b[batch, depth, columns]. No size is 0, and the result is dense.
struct Gemm {
  DType dtype;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrices a;
  Matrices b;
  std::byte* result;
};

// A window that slides over the axes after the first two, which are the batch and the channels.
struct Window {
  Shape size;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;

  size_t axes() const { return size.size(); }
  int64_t span(size_t axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
};

// The arrays are of one dtype, not empty, and dense with the channels either second or last in memory.
// The weights are [output channels, input channels of a group, window...].
struct Convolution {
  Window window;
  int64_t groups;
  View input;
  View weights;
  View output;
  bool channels_last;
};

enum class PoolKind { Max, Average, AverageWithPadding };

struct Pooling {
  PoolKind kind;
  Window window;
  View input;
  View output;
};

// A dense array as [outer, length, inner].
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

struct Take {
  DType dtype;
  const std::byte* source;
  AxisSplit lines;
  const int64_t* indices;
  int64_t index_count;
  std::byte* output;
};

enum class Combine : uint8_t { Replace, Add, Multiply, Max, Min };

// The inverse of a Take, into an array that already holds its other elements.
struct Put {
  DType dtype;
  std::byte* target;
  AxisSplit lines;
  const int64_t* indices;
  int64_t index_count;
  const std::byte* updates;
  Combine combine;
};

// For each row of keys, the places of its first `kept` in a stable order.
struct Argsort {
  DType dtype;
  const std::byte* keys;
  int64_t rows;
  int64_t length;
  int64_t kept;
  bool descending;
  int64_t* output;
};

struct Scan {
  DType dtype;
  const std::byte* source;
  AxisSplit lines;
  bool exclusive;
  std::byte* output;
};

struct Search {
  DType dtype;
  const std::byte* sorted;
  int64_t sorted_per_row;
  const std::byte* values;
  int64_t values_per_row;
  int64_t value_count;
  int64_t* output;
};

}  // namespace ndg::core::helpers
