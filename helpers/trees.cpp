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
  const size_t node_bytes = dtype == DType::Float64 ? sizeof(TreeNode<double>) : sizeof(TreeNode<float>);
  const Forest forest{.dtype = dtype,
                      .rows = dense.data,
                      .nodes = nodes.data,
                      .roots = roots.as<int32_t>(),
                      .weights = weights.data,
                      .totals = totals.data,
                      .row_count = rows.shape[0],
                      .features = rows.shape[1],
                      .trees = roots.count(),
                      .node_count = static_cast<int64_t>(nodes.count() * sizeof(int32_t) / node_bytes),
                      .targets = totals.shape[1],
                      .combine = combine};
  device.is_cuda() ? cuda::run_forest(device, forest) : cpu::run_forest(forest);
}

}  // namespace ndg::core::helpers
