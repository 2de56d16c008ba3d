// A forest as ONNX's files describe it, and its packing for the core's tree_ensemble.
#pragma once

#include "helpers/trees.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

struct Trees {
  // The numbers are those of TreeEnsemble's modes.
  enum class Test : uint8_t { AtMost, Below, AtLeast, Above, Equal, NotEqual, Member };

  // A link is the index of a split, or the complement of that of a leaf.
  using Link = int64_t;

  struct Split {
    Test test;
    bool nan_is_true;
    int64_t feature;
    std::vector<double> members;  // Only Member has these.
    double threshold;
    Link if_true;
    Link if_false;
  };

  struct Weight {
    int64_t target;
    double value;
  };

  std::vector<Link> roots;
  std::vector<Split> splits;
  std::vector<SmallVector<Weight, 1>> leaves;
};

struct PackedTrees {
  // Fails for a link, a feature or a target that is out of range, and for a cycle.
  PackedTrees(const Trees& trees, DType compute_dtype, int64_t target_count, helpers::Combine how);

  // Returns [rows, targets]. The rows are of the forest's dtype.
  Var totals_for(const Var& rows) const;

  DType dtype;
  int64_t targets;
  helpers::Combine combine;
  int64_t features = 0;  // A row needs at least this many.
  bool has_negative_weight = false;
  std::optional<int64_t> only_target;  // This is set if all the weights are for one.
  std::vector<NDArray> arrays;         // These are the nodes, the roots and the weights.
};

}  // namespace ndg::core::onnx
