#include "helpers/trees.h"

#include "helpers/cpu/trees/trees.h"
#include "helpers/cuda/trees/trees.h"
#include "loops/loops.h"

namespace ndg::core::helpers {

void run_forest(Device device, const View& rows, const View& nodes, const View& roots, const View& weights,
                Combine combine, const View& totals) {
  const DType dtype = totals.dtype;
  fill(device, totals,
       combine == Combine::Min   ? Scalar::highest(dtype)
       : combine == Combine::Max ? Scalar::lowest(dtype)
                                 : 0);
  if (totals.count() == 0 || roots.count() == 0) return;
  const DenseInput dense(device, rows, dtype);
  const Forest forest{dtype,         dense.data,    nodes.data,    roots.as<int32_t>(), weights.data, totals.data,
                      rows.shape[0], rows.shape[1], roots.count(), totals.shape[1],     combine};
  device.is_cuda() ? cuda::run_forest(device, forest) : cpu::run_forest(forest);
}

}  // namespace ndg::core::helpers
