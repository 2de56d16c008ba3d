#pragma once

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

// A constant in the dtype and the layout that a kernel wants, padded with zeros to a shape. All plans share it.
struct ConvertedConstant {
  ConvertedConstant(const NDArray& source, Device device, DType dtype, const Axes& order, const Shape& shape);

  NDArray array;
};

}  // namespace ndg::core
