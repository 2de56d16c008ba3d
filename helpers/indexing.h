// Kernels that look elements up, or run along an axis. Inputs may have any strides; outputs are dense, in C order.
#pragma once

#include "libnd4j/view.h"

namespace ndg::core::helpers {

// Replaces `axis` by the axes of `indices`. A negative index counts from the end, and one out of range is an error,
// which on CUDA is raised at the next host read.
void take(Device device, const View& source, const View& indices, int64_t axis, const View& output);

// Floating totals are kept in float64.
void cumulative_sum(Device device, const View& source, int64_t axis, bool exclusive, const View& output);

// For each value, how many of the sorted elements in its row are at or below it. Rows are along the last axis, and the
// output is int64.
void count_up_to(Device device, const View& sorted, const View& values, const View& output);

// Waits for the device.
int64_t read_integer(Device device, const int64_t* element);

}  // namespace ndg::core::helpers
