#include "helpers/cpu/conv/geometry.h"

namespace ndg::core::helpers::cpu {

ConvGeometry::ConvGeometry(const Window& window, const View& input, const Shape& result)
    : batch(input.shape[0]), channels(input.shape[1]), batch_stride(input.strides[0]) {
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    const size_t own = axis + 3 - window.axes();
    input_size.at(own) = input.shape[axis + 2];
    input_stride.at(own) = input.strides[axis + 2];
    result_size.at(own) = result[axis + 2];
    window_size.at(own) = window.size[axis];
    stride.at(own) = window.strides[axis];
    dilation.at(own) = window.dilations[axis];
    padding.at(own) = window.pads_before[axis];
  }
}

}  // namespace ndg::core::helpers::cpu
