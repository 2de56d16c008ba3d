// Decision forests, in the one form to which every kind of split is brought.
#pragma once

#include "helpers/indexing.h"

namespace ndg::core::helpers {

// A row goes to first_child if its feature is at most the threshold, and otherwise to the node after that one. A leaf
// is its own first child, and sends every row there, so a walk needs no branch and may go on past its end.
template <typename T>
struct TreeNode {
  T threshold;
  int32_t first_child;
  uint32_t feature : 31;
  uint32_t nan_goes_first : 1;
  int32_t first_weight;  // Only a leaf has weights, and it has at least one.
};

template <typename T>
struct LeafWeight {
  T weight;
  uint32_t target : 31;
  uint32_t is_last : 1;
};

// The arrays are dense, and their indices have been checked. T is float or double, as the dtype says.
struct Forest {
  DType dtype;
  const std::byte* rows;
  const std::byte* nodes;
  const int32_t* roots;
  const std::byte* weights;
  std::byte* totals;  // These are [rows, targets].
  int64_t row_count;
  int64_t features;
  int64_t trees;
  int64_t node_count;
  int64_t targets;
  Combine combine;  // It adds, or takes the min or the max.
};

// Combines the weights of the leaves that each row reaches, tree by tree, so a row's totals do not depend on its batch.
// A target that gets no weight has the identity of the combination, which is 0 or an infinity.
void run_forest(Device device, const View& rows, const View& nodes, const View& roots, const View& weights,
                Combine combine, const View& totals);

}  // namespace ndg::core::helpers
