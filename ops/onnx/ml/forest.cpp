// Brings every kind of split to "at most a threshold", and lays each tree out breadth first.
#include "ops/onnx/ml/forest.h"

#include <cstring>
#include <deque>

namespace ndg::core::onnx {
namespace {

using Link = Trees::Link;
using Test = Trees::Test;

// Kahn's algorithm removes the splits that nothing leads to, and only a cycle is left over.
void check_links(const Trees& trees) {
  std::vector<int64_t> parents(trees.splits.size());
  const auto check = [&](Link link) {
    require(link < std::ssize(trees.splits) && ~link < std::ssize(trees.leaves), "a tree leads to {} {}, of {}",
            link < 0 ? "leaf" : "node", link < 0 ? ~link : link, link < 0 ? trees.leaves.size() : trees.splits.size());
  };
  std::ranges::for_each(trees.roots, check);
  for (const Trees::Split& split : trees.splits) {
    for (const Link child : {split.if_true, split.if_false}) {
      check(child);
      if (child >= 0) ++parents[child];
    }
  }
  std::vector<Link> free;
  for (Link split = 0; split < std::ssize(parents); ++split) {
    if (parents[split] == 0) free.push_back(split);
  }
  for (size_t next = 0; next < free.size(); ++next) {
    for (const Link child : {trees.splits[free[next]].if_true, trees.splits[free[next]].if_false}) {
      if (child >= 0 && --parents[child] == 0) free.push_back(child);
    }
  }
  require(free.size() == parents.size(), "the trees have a cycle, on or behind which lie {} of their nodes",
          parents.size() - free.size());
}

template <typename T>
NDArray as_words(const std::vector<T>& records) {
  require(records.size() < INT32_MAX, "expected fewer than {} nodes and weights, got {}", INT32_MAX, records.size());
  const NDArray words(DType::Int32, {static_cast<int64_t>(records.size() * sizeof(T) / sizeof(int32_t))});
  if (!records.empty()) std::memcpy(ArrayAccess::write(words).data, records.data(), records.size() * sizeof(T));
  return words;
}

template <typename T>
class Packer {
 public:
  Packer(const Trees& trees, helpers::Combine combine)
      : trees_(trees), combine_(combine), first_weights_(trees.leaves.size(), -1) {
    // Each split keeps its index, and the further tests that a set needs come after them all.
    tests_.resize(trees.splits.size());
    for (size_t index = 0; index < trees.splits.size(); ++index) tests_[index] = lowered(trees.splits[index]);
    for (const Link root : trees.roots) roots_.push_back(lay_out(root));
  }

  std::vector<NDArray> arrays() const { return {as_words(nodes_), as_words(roots_), as_words(weights_)}; }

 private:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  struct Comparison {
    T threshold;
    uint32_t feature;
    bool nan_goes_first;
    Link first;
    Link second;
    int32_t first_child = -1;  // This is set once the children have their nodes.
  };

  // Nothing is at most NaN, as nothing is below minus infinity.
  static T just_below(T number) {
    return number == -kInfinity ? std::numeric_limits<T>::quiet_NaN() : std::nextafter(number, -kInfinity);
  }

  Comparison lowered(const Trees::Split& split) {
    const auto feature = static_cast<uint32_t>(split.feature);
    const auto threshold = static_cast<T>(split.threshold);
    const bool nan_is_true = split.nan_is_true;
    switch (split.test) {
      case Test::AtMost: return {threshold, feature, nan_is_true, split.if_true, split.if_false};
      case Test::Below: return {just_below(threshold), feature, nan_is_true, split.if_true, split.if_false};
      case Test::AtLeast:
        return {std::isnan(threshold) ? kInfinity : just_below(threshold), feature, !nan_is_true, split.if_false,
                split.if_true};
      case Test::Above:
        return {std::isnan(threshold) ? kInfinity : threshold, feature, !nan_is_true, split.if_false, split.if_true};
      case Test::Equal: return membership({split.threshold}, feature, nan_is_true, split.if_true, split.if_false);
      case Test::NotEqual: return membership({split.threshold}, feature, false, split.if_false, split.if_true);
      case Test::Member: break;
    }
    return membership(split.members, feature, nan_is_true, split.if_true, split.if_false);
  }

  // Each member has an edge just below it and one at it, so a value is a member if an odd number of edges lie below.
  Comparison membership(const std::vector<double>& given, uint32_t feature, bool has_nan, Link inside, Link outside) {
    std::vector<T> members(given.begin(), given.end());
    std::erase_if(members, [](T member) { return std::isnan(member); });
    std::ranges::sort(members);
    members.erase(std::unique(members.begin(), members.end()), members.end());
    std::vector<T> edges;
    for (const T member : members) edges.insert(edges.end(), {just_below(member), member});
    if (edges.empty()) return {kInfinity, feature, !has_nan, outside, inside};

    // NaN goes down the left side to the first edge, which lets it in or keeps it out.
    const auto search = [&](const auto& self, size_t begin, size_t end) -> Link {
      if (begin == end) return begin % 2 == 1 ? inside : outside;
      const size_t middle = (begin + end) / 2;
      const Comparison test{edges[middle], feature, middle > 0 || !has_nan, self(self, begin, middle),
                            self(self, middle + 1, end)};
      tests_.push_back(test);
      return std::ssize(tests_) - 1;
    };
    const Link top = search(search, 0, edges.size());
    return tests_[top];
  }

  // Two links to one split give two nodes, which share their children.
  int32_t lay_out(Link root) {
    const auto first = static_cast<int32_t>(nodes_.size());
    for (std::deque<Link> waiting = {root}; !waiting.empty(); waiting.pop_front()) {
      const Link link = waiting.front();
      if (link < 0) {
        nodes_.push_back({kInfinity, static_cast<int32_t>(nodes_.size()), 0, 1, first_weight_of(~link)});
        continue;
      }
      Comparison& test = tests_[link];
      if (test.first_child < 0) {
        test.first_child = static_cast<int32_t>(nodes_.size() + waiting.size());
        waiting.insert(waiting.end(), {test.first, test.second});
      }
      nodes_.push_back({test.threshold, test.first_child, test.feature, test.nan_goes_first, 0});
    }
    return first;
  }

  // Adding 0 changes nothing, and most of a deep classifier's weights are 0.
  int32_t first_weight_of(int64_t leaf) {
    if (first_weights_[leaf] >= 0) return first_weights_[leaf];
    const auto first = static_cast<int32_t>(weights_.size());
    const T identity = combine_ == helpers::Combine::Add   ? 0
                       : combine_ == helpers::Combine::Min ? kInfinity
                                                           : -kInfinity;
    for (const auto& [target, value] : trees_.leaves[leaf]) {
      if (value != identity) weights_.push_back({static_cast<T>(value), static_cast<uint32_t>(target), 0});
    }
    if (std::ssize(weights_) == first) weights_.push_back({identity, 0, 0});
    weights_.back().is_last = 1;
    return first_weights_[leaf] = first;
  }

  const Trees& trees_;
  helpers::Combine combine_;
  std::vector<Comparison> tests_;
  std::vector<int32_t> first_weights_;
  std::vector<helpers::TreeNode<T>> nodes_;
  std::vector<int32_t> roots_;
  std::vector<helpers::LeafWeight<T>> weights_;
};

}  // namespace

PackedTrees::PackedTrees(const Trees& trees, DType compute_dtype, int64_t target_count, helpers::Combine how)
    : dtype(compute_dtype), targets(target_count), combine(how) {
  require(targets > 0 && targets < INT32_MAX, "expected 1 to {} targets or classes, got {}", INT32_MAX - 1, targets);
  check_links(trees);
  // A leaf reads the first feature, and passes over it.
  features = 1;
  for (const Trees::Split& split : trees.splits) {
    require(split.feature >= 0 && split.feature < INT32_MAX, "attribute 'nodes_featureids': expected 0 to {}, got {}",
            INT32_MAX - 1, split.feature);
    features = std::max(features, split.feature + 1);
  }
  int64_t lowest = targets;
  int64_t highest = -1;
  for (const auto& leaf : trees.leaves) {
    for (const auto& [target, value] : leaf) {
      require(target >= 0 && target < targets, "a leaf has a weight for target or class {}, of {}", target, targets);
      lowest = std::min(lowest, target);
      highest = std::max(highest, target);
      has_negative_weight = has_negative_weight || value < 0;
    }
  }
  if (lowest == highest) only_target = lowest;
  arrays = dtype == DType::Float64 ? Packer<double>(trees, combine).arrays() : Packer<float>(trees, combine).arrays();
}

Var PackedTrees::totals_for(const Var& rows) const {
  require(rows.size(1) >= features, "input 'X': the trees read feature {}, and the rows have {}", features - 1,
          rows.size(1));
  Vars inputs = {rows};
  for (const NDArray& array : arrays) inputs.push_back(rows.builder().constant(array));
  const bool adds = combine == helpers::Combine::Add;
  Var totals = invoke(ops::tree_ensemble, inputs,
                      {{"targets", targets},
                       {"combine", adds                               ? "add"
                                   : combine == helpers::Combine::Min ? "min"
                                                                      : "max"}});
  if (adds) return totals;
  const Scalar unreached = combine == helpers::Combine::Min ? Scalar::highest(dtype) : Scalar::lowest(dtype);
  return select(with_scalar("equals_scalar", totals, unreached), number_like(totals, 0), totals);
}

}  // namespace ndg::core::onnx
