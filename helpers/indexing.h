// Kernels that look elements up, or run along an axis. Inputs may have any strides; outputs are dense, in C order.
#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers {

AxisSplit split_at_axis(const Shape& shape, int64_t axis);

// Replaces `axis` by the axes of `indices`. A negative index counts from the end, and one out of range is an error,
// which on CUDA is raised at the next host read.
void take(Device device, const View& source, const View& indices, int64_t axis, const View& output);

// Copies the labels to a dense int64 output, and fails unless each is from 0 to classes - 1.
void check_labels(Device device, const View& labels, int64_t classes, const View& output);

// For [count, taps] indices and weights, gives `count` weighted sums of the slices along `axis`. The output is
// floating.
void interpolate(Device device, const View& source, const View& indices, const View& weights, int64_t axis,
                 const View& output);

// The output is a copy of `source`, into whose slices at the indices the updates are combined, in order.
void put(Device device, const View& source, const View& indices, const View& updates, int64_t axis, Combine combine,
         const View& output);

// Gives the indices that would sort each row along the last axis, as many as the output has room for. Equal elements
// keep their order, and NaN is the largest.
void argsort_rows(Device device, const View& keys, bool descending, const View& output);

// Floating totals are kept in float64.
void cumulative_sum(Device device, const View& source, int64_t axis, bool exclusive, const View& output);

// For each value, counts the sorted elements in its row that are at or below it. Rows are along the last axis, and the
// output is int64.
void count_up_to(Device device, const View& sorted, const View& values, const View& output);

// Waits for the device.
int64_t read_integer(Device device, const int64_t* element);

}  // namespace ndg::core::helpers
