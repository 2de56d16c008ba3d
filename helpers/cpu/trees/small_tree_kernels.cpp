// Boosted trees are small, so testing all of a tree's splits on vectors of rows costs less than walking it row by row.
#include <array>
#include <cmath>
#include <vector>

#include "helpers/cpu/trees/trees.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/trees/small_tree_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectors = 8;
constexpr int64_t kBlockRows = kVectors * kLanes;
// With larger trees, or with more features to transpose, a walk is faster.
constexpr int64_t kMaxNodesPerTree = 24 * kLanes;
constexpr int64_t kMaxFeaturesPerTree = 4;

// Each feature has two columns. The second has minus infinity for NaN, which therefore goes to the first child.
struct Split {
  float threshold;
  int32_t node;
  int32_t first_child;
  uint32_t column;
};

struct SplitLists {
  std::vector<Split> splits;
  std::vector<size_t> starts = {0};  // Each tree's splits end where the next one's start.
};

// One pass over a tree's splits takes a row to its leaf only if each child comes after its parent, in the same tree.
std::optional<SplitLists> list_splits(const Forest& forest) {
  const auto* nodes = reinterpret_cast<const TreeNode<float>*>(forest.nodes);
  SplitLists lists;
  lists.splits.reserve(forest.node_count / 2);
  for (int64_t tree = 0; tree < forest.trees; ++tree) {
    const int64_t end = tree + 1 < forest.trees ? forest.roots[tree + 1] : forest.node_count;
    for (int32_t at = forest.roots[tree]; at < end; ++at) {
      const TreeNode<float>& node = nodes[at];
      if (node.first_child == at) continue;
      if (node.first_child < at || node.first_child + 1 >= end || std::isnan(node.threshold)) return std::nullopt;
      lists.splits.push_back({node.threshold, at, node.first_child, 2U * node.feature + node.nan_goes_first});
    }
    lists.starts.push_back(lists.splits.size());
  }
  return lists;
}

void transpose_rows(const Forest& forest, int64_t first, int64_t count, float* columns) {
  const auto* rows = reinterpret_cast<const float*>(forest.rows) + first * forest.features;
  for (int64_t feature = 0; feature < forest.features; ++feature, columns += 2 * kBlockRows) {
    for (int64_t row = 0; row < count; ++row) {
      const float x = columns[row] = rows[row * forest.features + feature];
      columns[kBlockRows + row] = std::isnan(x) ? -std::numeric_limits<float>::infinity() : x;
    }
  }
}

void find_leaves(std::span<const Split> splits, int32_t root, const float* columns, int32_t* leaves) {
  const hn::RebindToSigned<Floats> integers;
  std::array<decltype(hn::Zero(integers)), kVectors> at;
  at.fill(hn::Set(integers, root));
  for (const Split& split : splits) {
    const float* column = columns + split.column * kBlockRows;
    const auto node = hn::Set(integers, split.node);
    const auto first = hn::Set(integers, split.first_child);
    const auto second = hn::Set(integers, split.first_child + 1);
#pragma GCC unroll 8
    for (int64_t i = 0; i < kVectors; ++i) {
      const auto goes_first = hn::RebindMask(integers, hn::Le(load(column + i * kLanes), splat(split.threshold)));
      at[i] = hn::IfThenElse(hn::Eq(at[i], node), hn::IfThenElse(goes_first, first, second), at[i]);
    }
  }
  for (int64_t i = 0; i < kVectors; ++i) hn::StoreU(at[i], integers, leaves + i * kLanes);
}

void add_leaves(const Forest& forest, std::span<const int32_t> leaves, float* totals) {
  const auto* nodes = reinterpret_cast<const TreeNode<float>*>(forest.nodes);
  const auto* weights = reinterpret_cast<const LeafWeight<float>*>(forest.weights);
  for (const int32_t leaf : leaves) {
    for (const LeafWeight<float>* each = weights + nodes[leaf].first_weight;; ++each) {
      totals[each->target] += each->weight;
      if (each->is_last) break;
    }
    totals += forest.targets;
  }
}

void run_blocks(const Forest& forest, const SplitLists& lists, int64_t begin, int64_t end) {
  std::vector<float> columns(2 * forest.features * kBlockRows);
  std::array<int32_t, kBlockRows> leaves;
  for (int64_t first = begin * kBlockRows; first < end * kBlockRows; first += kBlockRows) {
    held_limits().check();
    const int64_t count = std::min(kBlockRows, forest.row_count - first);
    transpose_rows(forest, first, count, columns.data());
    for (int64_t tree = 0; tree < forest.trees; ++tree) {
      find_leaves({lists.splits.data() + lists.starts[tree], lists.splits.data() + lists.starts[tree + 1]},
                  forest.roots[tree], columns.data(), leaves.data());
      add_leaves(forest, std::span(leaves).first(count),
                 reinterpret_cast<float*>(forest.totals) + first * forest.targets);
    }
  }
}

bool run_small_trees(const Forest& forest) {
  if (forest.dtype != DType::Float32 || forest.combine != Combine::Add || forest.row_count < kBlockRows ||
      forest.node_count > kMaxNodesPerTree * forest.trees || forest.features > kMaxFeaturesPerTree * forest.trees)
    return false;
  const std::optional<SplitLists> lists = list_splits(forest);
  if (!lists) return false;
  constexpr int64_t kNodesPerThread = 1 << 13;
  parallel_for(ceil_divide(forest.row_count, kBlockRows), ceil_divide(kNodesPerThread, forest.node_count),
               [&](int64_t begin, int64_t end) { run_blocks(forest, *lists, begin, end); });
  return true;
}

}  // namespace
}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

bool try_small_trees(const Forest& forest) { return NDG_DISPATCH(run_small_trees)(forest); }

}  // namespace ndg::core::helpers::cpu
#endif
