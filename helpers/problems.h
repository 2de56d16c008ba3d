// The plain forms to which work is brought before one device's kernel, or a vendor's library, sees it.
#pragma once

#include "libnd4j/array/view.h"

namespace ndg::core::helpers {

// Each matrix of the batch is stored by rows or by columns.
struct Matrices {
  std::byte* data;
  bool by_columns;
  int64_t leading_stride;  // It leads from one row, or column, to the next.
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

// Each dense row of complex numbers is transformed in place. The dtype is float32 or float64.
struct Fft {
  DType dtype;
  std::byte* data;
  int64_t rows;
  int64_t length;
  bool inverse;
};

// The window of a convolution or a pool slides over the axes after the first two, which are the batch and the channels.
struct Window {
  Shape size;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;

  size_t axes() const { return size.size(); }
  int64_t span(size_t axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
};

inline bool is_channels_last(const View& image) { return image.shape[1] > 1 && image.strides[1] == 1; }
// Returns the order of the axes in memory for NHWC, or else for NCHW.
inline Axes image_order(int rank, bool is_nhwc) { return is_nhwc ? channels_last(rank) : all_axes(rank); }

inline Shape result_shape(const Window& window, Shape input, int64_t channels) {
  input[1] = channels;
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t padded = input[axis + 2] + window.pads_before[axis] + window.pads_after[axis];
    input[axis + 2] = (padded - window.span(axis)) / window.strides[axis] + 1;
  }
  return input;
}

// In a depthwise convolution, each channel has one filter of its own.
inline bool is_depthwise(int64_t groups, const Shape& weights) {
  return groups > 1 && weights[0] == groups && weights[1] == 1;
}

// The arrays are of one dtype, not empty, and dense, in either NCHW or NHWC.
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

// Sees a dense array as [outer, length, inner], where the length is that of one axis.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

struct Take {
  DType dtype;
  const std::byte* source;
  AxisSplit split;
  const int64_t* indices;
  int64_t index_count;
  std::byte* output;
};

enum class Combine : uint8_t { Replace, Add, Multiply, Max, Min };

// A Put is the inverse of a Take, and scatters into an array that already holds its other elements.
struct Put {
  DType dtype;
  std::byte* target;
  AxisSplit split;
  const int64_t* indices;
  int64_t index_count;
  const std::byte* updates;
  Combine combine;
};

// For each row of keys, the output holds the indices of the first `kept` in a stable order.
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
  AxisSplit split;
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
