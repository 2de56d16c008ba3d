// Branch-free tree traversal. A group of walks advances level by level, so that their loads overlap, and a block of
// rows goes through one tree at a time, so that the tree stays in the cache.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "helpers/cpu/trees/trees.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/scalar_math.h"

namespace ndg::core::helpers::cpu {
namespace {

constexpr size_t kGroup = 16;
constexpr int64_t kWalks = 16 * kGroup;
constexpr int64_t kWalksPerThread = 1 << 11;
constexpr int64_t kMinBlockRows = 8;
constexpr int64_t kBlockBytes = 128 << 10;
// A smaller forest fits in one core's cache, and a few rows cross it in about the time that another thread takes to
// start.
constexpr int64_t kNodesPerThread = 1 << 15;

// Moves a group of walks from the nodes `at` to their leaves.
template <bool kMayMeetNan, typename T>
void reach_leaves(const TreeNode<T>* nodes, const T* const* rows, uint32_t* __restrict at) {
  for (uint32_t moved = 1; moved != 0;) {
    moved = 0;
#pragma GCC unroll 16
    for (size_t walk = 0; walk < kGroup; ++walk) {
      const TreeNode<T>& node = nodes[at[walk]];
      const T x = rows[walk][node.feature];
      uint32_t next = node.first_child + (x <= node.threshold ? 0 : 1);
      if (kMayMeetNan && std::isnan(x)) [[unlikely]]
        next -= node.nan_goes_first;
      moved |= next ^ std::exchange(at[walk], next);
    }
  }
}

template <typename T>
struct Leaf {
  LeafWeight<T> first_weight;
  int32_t index_of_first_weight;
};

// A block has a walk for each of its rows through each tree, and numbers them tree by tree.
template <typename T>
class Block {
 public:
  Block(const Forest& forest, int64_t first_row, int64_t row_count)
      : forest_(forest),
        row_count_(row_count),
        rows_(reinterpret_cast<const T*>(forest.rows) + first_row * forest.features),
        totals_(reinterpret_cast<T*>(forest.totals) + first_row * forest.targets),
        // Searching wide rows would cost more than the test that it spares the walks.
        may_hold_nan_(forest.features > forest.trees ||
                      std::any_of(rows_, rows_ + row_count * forest.features, [](T x) { return std::isnan(x); })) {}

  int64_t walk_count() const { return forest_.trees * row_count_; }

  // It takes kWalks at most.
  void find_leaves(int64_t first_walk, std::span<Leaf<T>> leaves) const {
    const auto* nodes = reinterpret_cast<const TreeNode<T>*>(forest_.nodes);
    std::array<const T*, kWalks> rows;
    std::array<uint32_t, kWalks> at;
    visit(first_walk, leaves.size(), [&](size_t walk, int64_t tree, int64_t row) {
      at[walk] = forest_.roots[tree];
      rows[walk] = rows_ + row * forest_.features;
    });
    for (size_t spare = leaves.size(); spare % kGroup != 0; ++spare) {
      at[spare] = at[spare - 1];
      rows[spare] = rows_;
    }
    for (size_t first = 0; first < leaves.size(); first += kGroup)
      (may_hold_nan_ ? reach_leaves<true, T> : reach_leaves<false, T>)(nodes, &rows[first], &at[first]);
    // These loads overlap too, in a loop of their own.
    for (size_t walk = 0; walk < leaves.size(); ++walk) {
      const int32_t index = nodes[at[walk]].first_weight;
      leaves[walk] = {weights()[index], index};
    }
  }

  void combine_leaves(int64_t first_walk, std::span<const Leaf<T>> leaves) const {
    const auto run = [&](const auto& combine) {
      // One row's weights often go to one target, whose total then stays in a register.
      T* held = totals_;
      T total = *held;
      visit(first_walk, leaves.size(), [&](size_t walk, int64_t /*tree*/, int64_t row) {
        const LeafWeight<T>* rest = weights() + leaves[walk].index_of_first_weight;
        for (LeafWeight<T> each = leaves[walk].first_weight;; each = *++rest) {
          if (T* wanted = totals_ + row * forest_.targets + each.target; wanted != held) {
            *std::exchange(held, wanted) = total;
            total = *wanted;
          }
          total = combine(total, each.weight);
          if (each.is_last) break;
        }
      });
      *held = total;
    };
    if (forest_.combine == Combine::Add) run(std::plus<T>());
    if (forest_.combine == Combine::Min) run([](T a, T b) { return scalar::minimum(a, b); });
    if (forest_.combine == Combine::Max) run([](T a, T b) { return scalar::maximum(a, b); });
  }

 private:
  const LeafWeight<T>* weights() const { return reinterpret_cast<const LeafWeight<T>*>(forest_.weights); }

  template <typename Visitor>
  void visit(int64_t first_walk, size_t count, const Visitor& visitor) const {
    int64_t tree = first_walk / row_count_;
    int64_t row = first_walk % row_count_;
    for (size_t walk = 0; walk < count; ++walk) {
      visitor(walk, tree, row);
      if (++row < row_count_) continue;
      row = 0;
      ++tree;
    }
  }

  Forest forest_;
  int64_t row_count_;
  const T* rows_;
  T* totals_;
  bool may_hold_nan_;
};

template <typename T>
void run_block(const Block<T>& block) {
  std::array<Leaf<T>, kWalks> leaves;
  for (int64_t first = 0; first < block.walk_count(); first += kWalks) {
    const std::span reached = std::span(leaves).first(std::min(kWalks, block.walk_count() - first));
    block.find_leaves(first, reached);
    block.combine_leaves(first, reached);
  }
}

template <typename T>
void split_by_rows(const Forest& forest) {
  const int64_t step = std::max<int64_t>(kBlockBytes / (sizeof(T) * (forest.features + forest.targets)), kMinBlockRows);
  parallel_for(forest.row_count, ceil_divide(kWalksPerThread, forest.trees), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += step) {
      held_limits().check();
      run_block<T>({forest, first, std::min(step, end - first)});
    }
  });
}

// The threads only find the leaves. This one then combines them in order, so the thread count never changes a sum.
template <typename T>
void split_by_trees(const Forest& forest) {
  const Block<T> block(forest, 0, forest.row_count);
  std::vector<Leaf<T>> leaves(block.walk_count());
  const int64_t grain = std::max(block.walk_count() / (forest.node_count / kNodesPerThread), kWalks / 4);
  parallel_for(block.walk_count(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kWalks)
      block.find_leaves(first, std::span(leaves).subspan(first, std::min(kWalks, end - first)));
  });
  block.combine_leaves(0, leaves);
}

template <typename T>
void walk_forest(const Forest& forest) {
  if (forest.node_count >= 2 * kNodesPerThread && forest.row_count < kMinBlockRows) return split_by_trees<T>(forest);
  split_by_rows<T>(forest);
}

}  // namespace

void run_forest(const Forest& forest) {
  if (try_small_trees(forest)) return;
  forest.dtype == DType::Float64 ? walk_forest<double>(forest) : walk_forest<float>(forest);
}

}  // namespace ndg::core::helpers::cpu
