#pragma once

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

// A constant in the dtype and the layout that a kernel wants, padded with zeros to a shape. All plans share it.
struct ConvertedConstant {
  // A GPU converts faster than the host, but must first compile a kernel for the layout, and the planner would wait for
  // that before it had started to compile its own. So the host converts the small arrays, and a plan's first large
  // ones.
  struct HostBudget {
    bool covers(int64_t count);

    int64_t elements = 1 << 25;
  };

  ConvertedConstant(const NDArray& source, Device device, DType dtype, const Axes& order, const Shape& shape,
                    HostBudget* budget);

  NDArray array;
};

}  // namespace ndg::core
