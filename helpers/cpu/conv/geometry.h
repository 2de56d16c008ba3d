#pragma once

#include <algorithm>
#include <array>

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

// The geometry is that of a window over three spatial axes, of which the first may be padding. The input's channels are
// adjacent in memory, and the result is dense with its channels last.
struct ConvGeometry {
  using Sizes = std::array<int64_t, 3>;
  ConvGeometry(const Window& window, const View& input, const Shape& result);

  int64_t batch;
  int64_t channels;
  int64_t batch_stride;
  Sizes input_size{1, 1, 1};
  Sizes input_stride{};
  Sizes result_size{1, 1, 1};
  Sizes window_size{1, 1, 1};
  Sizes stride{1, 1, 1};
  Sizes dilation{1, 1, 1};
  Sizes padding{};

  int64_t pixels() const { return batch * result_size[0] * result_size[1] * result_size[2]; }
  // A tap is a position in the window.
  int64_t taps() const { return window_size[0] * window_size[1] * window_size[2]; }
  int64_t span(int axis) const { return (window_size[axis] - 1) * dilation[axis] + 1; }
  Sizes tap(int64_t number) const {
    return {number / window_size[2] / window_size[1], number / window_size[2] % window_size[1],
            number % window_size[2]};
  }
  int64_t offset_of(const Sizes& tap) const {
    return tap[0] * dilation[0] * input_stride[0] + tap[1] * dilation[1] * input_stride[1] +
           tap[2] * dilation[2] * input_stride[2];
  }
};

// Walks through the windows of the result's pixels in order.
class WindowWalk {
 public:
  WindowWalk(const ConvGeometry& geometry, int64_t pixel) : geometry_(geometry) {
    for (int axis = 2; axis >= 0; pixel /= geometry.result_size[axis--])
      position_[axis] = pixel % geometry.result_size[axis];
    example_ = pixel;
    start_line();
  }

  // It may go no further than to the start of the next line.
  void advance(int64_t pixels = 1) {
    corner_ += pixels * geometry_.stride[2] * geometry_.input_stride[2];
    position_[2] += pixels;
    if (position_[2] < geometry_.result_size[2]) return;
    position_[2] = 0;
    int axis = 1;
    for (; axis >= 0 && ++position_[axis] == geometry_.result_size[axis]; --axis) position_[axis] = 0;
    if (axis < 0) ++example_;
    start_line();
  }

  // Returns the offset of the first tap, which may lie in the padding.
  int64_t corner() const { return corner_; }
  bool is_inside() const { return is_line_inside_ && spans_input(2); }
  // Returns the index of the first tap along the last axis.
  int64_t position_in_line() const { return index(2, 0); }
  // Tells whether a tap lies inside the input along the other two.
  bool is_line_inside(const ConvGeometry::Sizes& tap) const {
    return is_line_inside_ || (is_inside(0, tap[0]) && is_inside(1, tap[1]));
  }
  // Counts the windows of this line, from this one on, that lie inside the input along the last axis.
  int64_t count_inside_along_line() const {
    if (!spans_input(2)) return 0;
    const int64_t room = geometry_.input_size[2] - 1 - index(2, geometry_.window_size[2] - 1);
    return std::min(room / geometry_.stride[2] + 1, geometry_.result_size[2] - position_[2]);
  }
  bool is_inside(const ConvGeometry::Sizes& tap) const {
    return is_inside(0, tap[0]) && is_inside(1, tap[1]) && is_inside(2, tap[2]);
  }

 private:
  int64_t index(int axis, int64_t tap) const {
    return position_[axis] * geometry_.stride[axis] - geometry_.padding[axis] + tap * geometry_.dilation[axis];
  }
  bool is_inside(int axis, int64_t tap) const {
    return index(axis, tap) >= 0 && index(axis, tap) < geometry_.input_size[axis];
  }
  bool spans_input(int axis) const {
    return index(axis, 0) >= 0 && index(axis, geometry_.window_size[axis] - 1) < geometry_.input_size[axis];
  }

  void start_line() {
    corner_ = example_ * geometry_.batch_stride;
    for (int axis = 0; axis < 3; ++axis) corner_ += index(axis, 0) * geometry_.input_stride[axis];
    is_line_inside_ = spans_input(0) && spans_input(1);
  }

  ConvGeometry geometry_;
  ConvGeometry::Sizes position_{};
  int64_t example_;
  int64_t corner_ = 0;
  bool is_line_inside_ = false;
};

}  // namespace ndg::core::helpers::cpu
