// Branch-free tree traversal. Several walks advance together, so that their loads overlap, and a block of rows goes
// through one tree at a time, so that the tree stays in the cache.
#include <array>

#include "helpers/cpu/trees/trees.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/scalar_math.h"

namespace ndg::core::helpers::cpu {
namespace {

constexpr int64_t kWalks = 8;
constexpr int64_t kWalksPerThread = 1 << 11;
constexpr int64_t kBlockBytes = 128 << 10;

template <typename T>
struct Walks {
  std::array<const T*, kWalks> rows;
  std::array<T*, kWalks> totals;
  std::array<uint32_t, kWalks> at;

  void reach_leaves(const TreeNode<T>* nodes) {
    for (uint32_t moved = 1; moved != 0;) {
      moved = 0;
#pragma GCC unroll 8
      for (int walk = 0; walk < kWalks; ++walk) {
        const TreeNode<T>& node = nodes[at[walk]];
        const T x = rows[walk][node.feature];
        const uint32_t goes_first = uint32_t{x <= node.threshold} | (uint32_t{x != x} & node.nan_goes_first);
        const uint32_t next = node.first_child + 1 - goes_first;
        moved |= next ^ at[walk];
        at[walk] = next;
      }
    }
  }
};

template <typename T, typename Combiner>
void run_block(const Forest& forest, int64_t begin, int64_t end, const Combiner& combine) {
  const auto* nodes = reinterpret_cast<const TreeNode<T>*>(forest.nodes);
  const auto* weights = reinterpret_cast<const LeafWeight<T>*>(forest.weights);
  Walks<T> walks;
  for (int64_t tree = 0, row = begin; tree < forest.trees;) {
    int count = 0;
    for (int walk = 0; walk < kWalks; ++walk) {
      // The walks past the last tree repeat it, and are not counted.
      count += tree < forest.trees ? 1 : 0;
      walks.rows[walk] = reinterpret_cast<const T*>(forest.rows) + row * forest.features;
      walks.totals[walk] = reinterpret_cast<T*>(forest.totals) + row * forest.targets;
      walks.at[walk] = forest.roots[std::min(tree, forest.trees - 1)];
      if (++row < end) continue;
      row = begin;
      ++tree;
    }
    walks.reach_leaves(nodes);
    for (int walk = 0; walk < count; ++walk) {
      for (const LeafWeight<T>* each = weights + nodes[walks.at[walk]].first_weight;; ++each) {
        T& total = walks.totals[walk][each->target];
        total = combine(total, each->weight);
        if (each->is_last) break;
      }
    }
  }
}

template <typename T>
void run_rows(const Forest& forest) {
  const int64_t block = std::max<int64_t>(kBlockBytes / (sizeof(T) * (forest.features + forest.targets)), kWalks);
  parallel_for(forest.row_count, ceil_divide(kWalksPerThread, forest.trees), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += block) {
      held_limits().check();
      const auto run = [&](const auto& combine) { run_block<T>(forest, first, std::min(first + block, end), combine); };
      if (forest.combine == Combine::Add) run(std::plus<T>());
      if (forest.combine == Combine::Min) run([](T a, T b) { return scalar::minimum(a, b); });
      if (forest.combine == Combine::Max) run([](T a, T b) { return scalar::maximum(a, b); });
    }
  });
}

}  // namespace

void run_forest(const Forest& forest) {
  forest.dtype == DType::Float64 ? run_rows<double>(forest) : run_rows<float>(forest);
}

}  // namespace ndg::core::helpers::cpu
