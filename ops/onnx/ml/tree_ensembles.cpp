// ONNX's three tree ensembles: their attributes, and what they do with the trees' totals.
#include <map>

#include "ops/onnx/ml/forest.h"
#include "ops/onnx/ml/ml.h"

namespace ndg::core::onnx {
namespace {

using helpers::Combine;
using Test = Trees::Test;

enum Aggregate : size_t { Average, Sum, Min, Max };

// Reads lists that must all have one length.
struct Columns {
  std::vector<int64_t> integers(const std::string& name) const { return checked(name, integers_in(call, name)); }
  std::vector<double> numbers(const std::string& name) const {
    const std::string exact = name + "_as_tensor";
    return checked(name, numbers_in(call, call.op().has_attribute(exact) && length_of(call, exact) > 0 ? exact : name));
  }
  std::vector<int64_t> flags(const std::string& name) const {
    return length_of(call, name) > 0 ? integers(name) : std::vector<int64_t>(length);
  }

  template <typename List>
  List checked(std::string_view name, List list) const {
    require(std::ssize(list) == length, "attribute '{}': expected {} elements, got {}", name, length, list.size());
    return list;
  }

  const Call& call;
  int64_t length;
};

std::optional<Test> test_named(std::string_view mode) {
  constexpr std::array<std::string_view, 6> kNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (mode == "LEAF") return std::nullopt;
  const auto* found = std::ranges::find(kNames, mode);
  require(found != kNames.end(), "attribute 'nodes_modes': expected LEAF or one of {}, got {:?}",
          fmt::join(kNames, ", "), mode);
  return static_cast<Test>(found - kNames.begin());
}

// Finds a node's link by the numbers of its tree and itself.
class NodeIndex {
 public:
  NodeIndex(const std::vector<int64_t>& trees, const std::vector<int64_t>& ids, const std::vector<Trees::Link>& links) {
    for (size_t i = 0; i < links.size(); ++i) entries_.push_back({trees[i], ids[i], links[i]});
    std::ranges::sort(entries_);
    const auto twice = std::ranges::adjacent_find(
        entries_, [](const Entry& a, const Entry& b) { return a[0] == b[0] && a[1] == b[1]; });
    if (twice != entries_.end())
      fail(Status::InvalidArgument, "tree {} has two nodes numbered {}", (*twice)[0], (*twice)[1]);
  }

  Trees::Link at(int64_t tree, int64_t id) const {
    const auto found = std::ranges::lower_bound(entries_, Entry{tree, id, INT64_MIN});
    require(found != entries_.end() && (*found)[0] == tree && (*found)[1] == id, "tree {} has no node {}", tree, id);
    return (*found)[2];
  }

 private:
  using Entry = std::array<int64_t, 3>;
  std::vector<Entry> entries_;
};

// The classifier and the regressor list leaves among the nodes. Their weights' attributes start with `prefix`.
Trees read_numbered_nodes(const Call& call, const std::string& prefix) {
  const Columns nodes{call, length_of(call, "nodes_nodeids")};
  const std::vector<int64_t> tree_ids = nodes.integers("nodes_treeids");
  const std::vector<int64_t> features = nodes.integers("nodes_featureids");
  const std::vector<double> thresholds = nodes.numbers("nodes_values");
  const std::vector<int64_t> tracks_true = nodes.flags("nodes_missing_value_tracks_true");
  const std::vector<int64_t> if_true = nodes.integers("nodes_truenodeids");
  const std::vector<int64_t> if_false = nodes.integers("nodes_falsenodeids");
  Trees trees;
  std::vector<Trees::Link> links;
  for (const std::string& mode : nodes.checked("nodes_modes", texts_in(call, "nodes_modes"))) {
    const size_t i = links.size();
    const std::optional<Test> test = test_named(mode);
    links.push_back(test ? std::ssize(trees.splits) : ~std::ssize(trees.leaves));
    test ? trees.splits.push_back({*test, tracks_true[i] != 0, features[i], {}, thresholds[i], if_true[i], if_false[i]})
         : trees.leaves.push_back({});
  }

  const NodeIndex index(tree_ids, nodes.integers("nodes_nodeids"), links);
  // A tree's root is its first node.
  std::map<int64_t, bool> is_known;
  for (size_t i = 0; i < links.size(); ++i) {
    if (!std::exchange(is_known[tree_ids[i]], true)) trees.roots.push_back(links[i]);
    if (links[i] < 0) continue;
    for (Trees::Link* child : {&trees.splits[links[i]].if_true, &trees.splits[links[i]].if_false})
      *child = index.at(tree_ids[i], *child);
  }

  const Columns weights{call, length_of(call, prefix + "ids")};
  const std::vector<int64_t> targets = weights.integers(prefix + "ids");
  const std::vector<int64_t> owners = weights.integers(prefix + "treeids");
  const std::vector<int64_t> ids = weights.integers(prefix + "nodeids");
  for (size_t i = 0; const double value : weights.numbers(prefix + "weights")) {
    if (const Trees::Link link = index.at(owners[i], ids[i]); link < 0)
      trees.leaves[~link].push_back({targets[i], value});
    ++i;
  }
  return trees;
}

// TreeEnsemble lists splits and leaves apart, and each set of members ends in NaN.
Trees read_listed_splits(const Call& call) {
  const Columns nodes{call, length_of(call, "nodes_featureids")};
  const auto links = [&](const char* ids, const char* are_leaves) {
    std::vector<int64_t> all = nodes.integers(ids);
    require(std::ranges::none_of(all, [](int64_t id) { return id < 0; }), "attribute '{}': expected no negative index",
            ids);
    std::ranges::transform(all, nodes.integers(are_leaves), all.begin(),
                           [](int64_t id, int64_t is_leaf) { return is_leaf != 0 ? ~id : id; });
    return all;
  };
  const std::vector<int64_t> if_true = links("nodes_truenodeids", "nodes_trueleafs");
  const std::vector<int64_t> if_false = links("nodes_falsenodeids", "nodes_falseleafs");
  const std::vector<int64_t> features = nodes.integers("nodes_featureids");
  const std::vector<double> thresholds = nodes.numbers("nodes_splits");
  const std::vector<int64_t> tracks_true = nodes.flags("nodes_missing_value_tracks_true");
  const std::vector<double> members = numbers_in(call, "membership_values");
  auto next_member = members.begin();
  Trees trees{integers_in(call, "tree_roots"), {}, {}};
  require(std::ranges::none_of(trees.roots, [](int64_t id) { return id < 0; }),
          "attribute 'tree_roots': expected no negative index");
  for (const int64_t mode : nodes.integers("nodes_modes")) {
    require(mode >= 0 && mode <= static_cast<int>(Test::Member), "attribute 'nodes_modes': expected 0 to 6, got {}",
            mode);
    const size_t i = trees.splits.size();
    trees.splits.push_back(
        {static_cast<Test>(mode), tracks_true[i] != 0, features[i], {}, thresholds[i], if_true[i], if_false[i]});
    if (trees.splits.back().test != Test::Member) continue;
    const auto end = std::find_if(next_member, members.end(), [](double member) { return std::isnan(member); });
    trees.splits.back().members.assign(next_member, end);
    next_member = end != members.end() ? end + 1 : end;
  }
  const Columns leaves{call, length_of(call, "leaf_targetids")};
  const std::vector<int64_t> targets = leaves.integers("leaf_targetids");
  for (const double value : leaves.numbers("leaf_weights"))
    trees.leaves.push_back({{targets[trees.leaves.size()], value}});
  return trees;
}

// float64 rows meet the thresholds as they are, and any others as float32. The packing is kept for the first dtype.
template <typename Read>
PackedTrees packed(const Inputs& x, const Call& call, int64_t targets, size_t aggregate, const Read& read) {
  const DType dtype = x[0].dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const auto pack = [&] {
    return PackedTrees(read(), dtype, targets,
                       aggregate == Min   ? Combine::Min
                       : aggregate == Max ? Combine::Max
                                          : Combine::Add);
  };
  const PackedTrees& kept = call.shared_array("nodes_featureids").prepared(pack);
  return kept.dtype == dtype ? kept : pack();
}

Var aggregated(const Inputs& x, const Call& call, const PackedTrees& trees, size_t aggregate) {
  const Var totals = trees.totals_for(feature_rows(x, call, trees.dtype));
  return aggregate == Average ? with_scalar("div_scalar", totals, std::max<int64_t>(trees.arrays[1].count(), 1))
                              : totals;
}

Var with_base_values(const Var& totals, const Call& call) {
  std::vector<double> values =
      numbers_in(call, length_of(call, "base_values_as_tensor") > 0 ? "base_values_as_tensor" : "base_values");
  if (values.empty()) return totals;
  // Two classes may have one base value, which is the first column's.
  if (values.size() == 1 && totals.size(1) == 2) values.push_back(0);
  require(std::ssize(values) == totals.size(1), "attribute 'base_values': expected {}, got {}", totals.size(1),
          values.size());
  return totals + numbers(totals.builder(), values, totals.dtype());
}

Var regress(const Inputs& x, const Call& call) {
  const size_t aggregate = call.choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"});
  const PackedTrees trees =
      packed(x, call, call.integer("n_targets"), aggregate, [&] { return read_numbered_nodes(call, "target_"); });
  return cast(transformed(with_base_values(aggregated(x, call, trees, aggregate), call), transform_of(call)),
              DType::Float32);
}

// Converters give two classes one column of weights. If none is negative they are shares of a vote, and else margins.
Vars classify(const Inputs& x, const Call& call) {
  const int64_t classes = length_of(call, labels_attribute(call));
  const PackedTrees trees = packed(x, call, classes, Sum, [&] { return read_numbered_nodes(call, "class_"); });
  const Var totals = with_base_values(aggregated(x, call, trees, Sum), call);
  const Transform transform = transform_of(call);
  if (classes != 2 || !trees.only_target) return classified(best_of(totals), transformed(totals, transform), call);
  const Var column = narrow(totals, 1, *trees.only_target, 1);
  const double total = trees.has_negative_weight ? 0 : 1;
  return classified(with_scalar("greaterthan_scalar", flat(column), total / 2),
                    trees.only_target == 0 ? of_both_classes(column, transform, total) : transformed(totals, transform),
                    call);
}

Var tree_ensemble(const Inputs& x, const Call& call) {
  const int64_t aggregate = call.integer("aggregate_function");
  const int64_t transform = call.integer("post_transform");
  require(aggregate >= 0 && aggregate <= Max, "attribute 'aggregate_function': expected 0 to 3, got {}", aggregate);
  require(transform >= 0 && transform <= 4, "attribute 'post_transform': expected 0 to 4, got {}", transform);
  const PackedTrees trees =
      packed(x, call, call.integer("n_targets"), aggregate, [&] { return read_listed_splits(call); });
  return cast(transformed(aggregated(x, call, trees, aggregate), static_cast<Transform>(transform)),
              floating(x[0].dtype()));
}

OpDecl& declare_ensemble(Registry& registry, const char* name, const char* doc) {
  return declare(registry, name, doc, "X",
                 {attr::array("nodes_featureids"), attr::array("nodes_modes"), attr::array("nodes_truenodeids"),
                  attr::array("nodes_falsenodeids"), list("nodes_missing_value_tracks_true"), list("nodes_hitrates")});
}

// The sample is one stump.
OpDecl& declare_numbered(Registry& registry, const char* name, const char* doc, const std::string& prefix,
                         NamedAttributes sample) {
  OpDecl& op = declare_ensemble(registry, name, doc)
                   .attributes({attr::array("nodes_treeids"), attr::array("nodes_nodeids"), list("nodes_values"),
                                list("nodes_values_as_tensor"), list("nodes_hitrates_as_tensor"), list("base_values"),
                                list("base_values_as_tensor"), attr::text("post_transform", "NONE")});
  for (const char* suffix : {"ids", "treeids", "nodeids", "weights", "weights_as_tensor"})
    op.attributes({attr::array(prefix + suffix).optional()});
  sample.insert(sample.end(), {{"nodes_treeids", Axes{0, 0, 0}},
                               {"nodes_nodeids", Axes{0, 1, 2}},
                               {"nodes_featureids", Axes{1, 0, 0}},
                               {"nodes_modes", texts({"BRANCH_LEQ", "LEAF", "LEAF"})},
                               {"nodes_values", std::vector{0.25, 0.0, 0.0}},
                               {"nodes_truenodeids", Axes{1, 0, 0}},
                               {"nodes_falsenodeids", Axes{2, 0, 0}},
                               {prefix + "treeids", Axes{0, 0}},
                               {prefix + "nodeids", Axes{1, 2}},
                               {prefix + "ids", Axes{0, 0}},
                               {prefix + "weights", std::vector{0.25, 0.75}}});
  return op.sample({SampleInput{{9, 2}, -2, 2, DType::Float32}}, std::move(sample));
}

}  // namespace

void declare_tree_ensembles(Registry& registry) {
  declare_numbered(registry, "ai.onnx.ml.TreeEnsembleClassifier",
                   "The label whose leaves weigh most, and all the scores.", "class_",
                   {{"classlabels_int64s", Axes{4, 5}}})
      .attributes({list("classlabels_int64s"), list("classlabels_strings")})
      .composite(classify);
  declare_numbered(registry, "ai.onnx.ml.TreeEnsembleRegressor",
                   "For each target, the combined weights of the leaves that a row reaches.", "target_",
                   {{"n_targets", 1}})
      .attributes({attr::integer("n_targets"), attr::text("aggregate_function", "SUM")})
      .composite(regress);
  declare_ensemble(
      registry, "ai.onnx.ml.TreeEnsemble",
      "For each target, the combined weights of the leaves that a row reaches. A split may test for a set.")
      .attributes({attr::array("tree_roots"), attr::array("nodes_splits"), attr::array("nodes_trueleafs"),
                   attr::array("nodes_falseleafs"), attr::array("leaf_targetids"), attr::array("leaf_weights"),
                   list("membership_values"), attr::integer("n_targets"), attr::integer("aggregate_function", 1),
                   attr::integer("post_transform", 0)})
      .composite(tree_ensemble)
      .sample({SampleInput{{9, 2}, -2, 2, DType::Float32}}, {{"tree_roots", Axes{0}},
                                                             {"nodes_featureids", Axes{1}},
                                                             {"nodes_modes", array_of_scalars({0}, DType::UInt8, {1})},
                                                             {"nodes_splits", std::vector{0.25}},
                                                             {"nodes_truenodeids", Axes{0}},
                                                             {"nodes_trueleafs", Axes{1}},
                                                             {"nodes_falsenodeids", Axes{1}},
                                                             {"nodes_falseleafs", Axes{1}},
                                                             {"leaf_targetids", Axes{0, 1}},
                                                             {"leaf_weights", std::vector{0.25, 0.75}},
                                                             {"n_targets", 2}});
}

}  // namespace ndg::core::onnx
