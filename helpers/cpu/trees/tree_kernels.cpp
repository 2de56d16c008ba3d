// Branch-free tree traversal. Hundreds of walks advance level by level, so that their loads overlap, and a block of
// rows goes through one tree at a time, so that the tree stays in the cache.
#include <array>
#include <bit>
#include <cmath>

#include "helpers/cpu/trees/trees.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/scalar_math.h"

namespace ndg::core::helpers::cpu {
namespace {

constexpr int64_t kWalks = 256;
constexpr int64_t kWalksPerThread = 1 << 11;
constexpr int64_t kBlockBytes = 128 << 10;

template <typename T>
struct Walks {
  std::array<const T*, kWalks> rows;
  std::array<T*, kWalks> totals;
  std::array<uint32_t, kWalks> at;
  size_t count = 0;

  // A bit stands for each walk that still moves. A list of them is slower, since the addresses of its entries would
  // depend on the loads.
  void reach_leaves(const TreeNode<T>* nodes) {
    std::array<uint64_t, kWalks / 64> moving{};
    for (size_t first = 0; first < count; first += 64)
      moving[first / 64] = ~uint64_t{0} >> (64 - std::min<size_t>(count - first, 64));
    while (moving != decltype(moving){}) {
      for (size_t word = 0; word < moving.size(); ++word) moving[word] = descend(nodes, word * 64, moving[word]);
    }
  }

  uint64_t descend(const TreeNode<T>* nodes, size_t first, uint64_t moving) {
    uint64_t moved = 0;
    for (; moving != 0; moving &= moving - 1) {
      const int bit = std::countr_zero(moving);
      uint32_t& index = at[first + bit];
      const TreeNode<T>& node = nodes[index];
      const T x = rows[first + bit][node.feature];
      uint32_t next = node.first_child + (x <= node.threshold ? 0 : 1);
      if (std::isnan(x)) [[unlikely]]
        next -= node.nan_goes_first;
      moved |= uint64_t{next != index} << bit;
      index = next;
    }
    return moved;
  }
};

template <typename T, typename Combiner>
void run_block(const Forest& forest, int64_t begin, int64_t end, const Combiner& combine) {
  const auto* nodes = reinterpret_cast<const TreeNode<T>*>(forest.nodes);
  const auto* weights = reinterpret_cast<const LeafWeight<T>*>(forest.weights);
  Walks<T> walks;
  std::array<LeafWeight<T>, kWalks> first_weights;
  for (int64_t tree = 0, row = begin; tree < forest.trees;) {
    for (walks.count = 0; walks.count < kWalks && tree < forest.trees; ++walks.count) {
      walks.at[walks.count] = forest.roots[tree];
      walks.rows[walks.count] = reinterpret_cast<const T*>(forest.rows) + row * forest.features;
      walks.totals[walks.count] = reinterpret_cast<T*>(forest.totals) + row * forest.targets;
      if (++row < end) continue;
      row = begin;
      ++tree;
    }
    walks.reach_leaves(nodes);
    // These loads overlap too, in a loop of their own.
    for (size_t walk = 0; walk < walks.count; ++walk) first_weights[walk] = weights[nodes[walks.at[walk]].first_weight];
    for (size_t walk = 0; walk < walks.count; ++walk) {
      const LeafWeight<T>* rest = weights + nodes[walks.at[walk]].first_weight;
      for (LeafWeight<T> each = first_weights[walk];; each = *++rest) {
        T& total = walks.totals[walk][each.target];
        total = combine(total, each.weight);
        if (each.is_last) break;
      }
    }
  }
}

template <typename T>
void run_rows(const Forest& forest) {
  const int64_t block = std::max<int64_t>(kBlockBytes / (sizeof(T) * (forest.features + forest.targets)), 8);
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
  if (try_small_trees(forest)) return;
  forest.dtype == DType::Float64 ? run_rows<double>(forest) : run_rows<float>(forest);
}

}  // namespace ndg::core::helpers::cpu
