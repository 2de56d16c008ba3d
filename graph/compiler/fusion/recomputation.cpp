// Rematerialisation. A backward pass computes a map of one array again, inside the loop that needs it, so that the
// map's result is neither stored nor read. An activation's slope then follows from the input of the norm before it.
#include <algorithm>
#include <map>

#include "graph/compiler/fusion/fusion.h"
#include "graph/compiler/fusion/groups.h"
#include "ops/autodiff/gradient_ops.h"

namespace ndg::core {
namespace {

constexpr int kMaxDepth = 12;
constexpr int64_t kMinStoredAgain = 1 << 23;  // Smaller arrays are not worth the time that this takes.
constexpr size_t kNone = SIZE_MAX;

class Recomputer {
 public:
  explicit Recomputer(Graph& graph)
      : graph_(graph),
        loops_(fusion::loops_of(graph)),
        producer_(graph.values.size(), kNone),
        readers_(graph.values.size()),
        is_stored_(graph.values.size()) {
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      for (const ValueId output : graph.nodes[index].outputs) producer_[output] = index;
      for (const ValueId used : graph.nodes[index].uses()) {
        readers_[used].push_back(index);
        is_stored_[used] = is_stored_[used] || !loops_[index];
      }
    }
    for (const ValueId output : graph.outputs) is_stored_[output] = true;
  }

  void repeat_forward_maps() {
    const std::vector<Source> sources = find_sources();
    std::map<ValueId, ValueId> fused_copies;
    std::map<ValueId, ValueId> stored_copies;
    rewrite([&](size_t reader, ValueId id) {
      const ValueId whole = loops_[reader] ? id : before_views(id);
      const auto is_repeated = [&](ValueId each) {
        return loops_[reader] || !is_view(each) ? sources[each].array != each && are_alike(each, whole)
                                                : before_views(each) == whole;
      };
      if (!is_gradient(reader) || sources[whole].array == whole) return id;
      if (loops_[reader]) return spans_loop(reader, id) ? copied(id, reader, is_repeated, fused_copies) : id;
      return is_worth_storing_again(reader, whole) ? copied(id, reader, is_repeated, stored_copies) : id;
    });
  }

  // A norm over a batch reads its gradient twice, first to sum it. If that is a map of one more array than each of the
  // two reads anyway, they had better both compute it.
  void repeat_summed_maps() {
    rewrite([&](size_t reader, ValueId id) {
      if (!loops_[reader]) return id;
      const Program& program = loops_[reader]->program;
      if (fusion::are_trailing(program.reduced_axes, loops_[reader]->shape.size()) || !spans_loop(reader, id) ||
          !is_map(id) || !is_gradient(producer_[id]) || is_stored_[id] || readers_[id].size() != 2)
        return id;
      const auto is_repeated = [&](ValueId each) {
        return each == id || (is_map(each) && are_alike(each, id) && !is_stored_[each] && readers_[each].size() == 1);
      };
      ValueIds leaves;
      find_leaves(id, is_repeated, leaves);
      const auto reads_no_more = [&](size_t each) {
        const ValueIds& inputs = graph_.nodes[each].inputs;
        return std::ranges::count_if(leaves, [&](ValueId leaf) { return std::ranges::count(inputs, leaf) == 0; }) <= 1;
      };
      std::map<ValueId, ValueId> copies;
      return std::ranges::all_of(readers_[id], reads_no_more) ? copied(id, reader, is_repeated, copies) : id;
    });
  }

 private:
  // A value can be computed from this one array of its shape, and smaller ones, by so many maps in a row.
  struct Source {
    ValueId array;
    int depth = 0;
  };

  bool is_gradient(size_t node) const { return is_from_gradient(graph_.nodes[node]); }

  // This only guides a choice, so it records no guard.
  static bool are_alike(const Dims& a, const Dims& b) {
    return std::ranges::equal(a, b, {}, &Dim::current, &Dim::current);
  }
  bool are_alike(ValueId a, ValueId b) const { return are_alike(*graph_.values[a].shape, *graph_.values[b].shape); }
  bool spans_loop(size_t node, ValueId id) const { return are_alike(loops_[node]->shape, *graph_.values[id].shape); }

  bool is_map(ValueId id) const {
    const size_t node = producer_[id];
    return node != kNone && loops_[node] && graph_.nodes[node].outputs.size() == 1 &&
           !loops_[node]->program.uses(Domain::Reduction) && !loops_[node]->program.uses(Primitive::Position);
  }

  bool is_view(ValueId id) const { return producer_[id] != kNone && graph_.nodes[producer_[id]].is_view(); }
  ValueId before_views(ValueId id) const {
    return is_view(id) ? before_views(graph_.nodes[producer_[id]].inputs[0]) : id;
  }

  // The gradient of a layer's weights reads the activation before it. Storing that again costs one write, in the loop
  // that finds the activation's own gradient, and halves what the forward pass must keep of it.
  bool is_worth_storing_again(size_t reader, ValueId id) const {
    const Node& node = graph_.nodes[reader];
    return (node.is(ops::fused_matmul) || node.is(ops::convolution_weights_gradient) ||
            node.is(ops::max_pool_gradient)) &&
           product(*graph_.values[id].shape).current() >= kMinStoredAgain;
  }

  ValueIds whole_inputs(ValueId id) const {
    ValueIds inputs = graph_.nodes[producer_[id]].uses();
    inputs.erase(std::remove_if(inputs.begin(), inputs.end(), [&](ValueId input) { return !are_alike(input, id); }),
                 inputs.end());
    return inputs;
  }

  // A value that is stored anyway is its own source, unless the backward pass keeps the other too.
  std::vector<Source> find_sources() const {
    std::vector<Source> sources;
    while (sources.size() < producer_.size()) sources.push_back({static_cast<ValueId>(sources.size())});
    for (const Node& node : graph_.nodes) {
      if (node.outputs.empty() || !is_map(node.outputs[0]) || is_from_gradient(node)) continue;
      const ValueId id = node.outputs[0];
      const ValueIds inputs = whole_inputs(id);
      if (inputs.empty()) continue;
      const ValueId array = sources[inputs[0]].array;
      int depth = 0;
      for (const ValueId input : inputs)
        depth = std::max(depth, sources[input].array == array ? sources[input].depth : kMaxDepth);
      const bool is_kept = std::ranges::any_of(readers_[array], [&](size_t reader) { return is_gradient(reader); });
      if (depth < kMaxDepth && (is_kept || !is_stored_[id])) sources[id] = {array, depth + 1};
    }
    return sources;
  }

  template <typename IsRepeated>
  void find_leaves(ValueId id, const IsRepeated& is_repeated, ValueIds& leaves) const {
    for (ValueIds open = {id}; !open.empty();) {
      const ValueId next = open.back();
      open.pop_back();
      if (is_repeated(next)) {
        std::ranges::copy(whole_inputs(next), std::back_inserter(open));
      } else if (std::ranges::count(leaves, next) == 0) {
        leaves.push_back(next);
      }
    }
  }

  // Adds copies of the nodes that lead to a value, as parts of the reader's gradient.
  template <typename IsRepeated>
  ValueId copied(ValueId id, size_t reader, const IsRepeated& is_repeated, std::map<ValueId, ValueId>& copies,
                 int depth = 0) {
    if (id == kAbsent || depth > kMaxDepth || !is_repeated(id)) return id;
    if (const auto known = copies.find(id); known != copies.end()) return known->second;
    Node node = graph_.nodes[producer_[id]];
    for (ValueId& input : node.inputs) input = copied(input, reader, is_repeated, copies, depth + 1);
    node.outputs = {graph_.add_value({.dtype = graph_.values[id].dtype, .shape = graph_.values[id].shape})};
    node.name = graph_.nodes[reader].name;
    node.source_op = graph_.nodes[reader].source_op;
    return copies[id] = rewritten_.emplace_back(std::move(node)).outputs[0];
  }

  // Has each node read what replace(node, input) gives.
  template <typename Replace>
  void rewrite(const Replace& replace) {
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      Node node = graph_.nodes[index];
      for (ValueId& input : node.inputs) input = input != kAbsent ? replace(index, input) : input;
      rewritten_.push_back(std::move(node));
    }
    graph_.nodes = std::move(rewritten_);
    graph_.prune();
  }

  Graph& graph_;
  fusion::Loops loops_;
  std::vector<size_t> producer_;
  std::vector<std::vector<size_t>> readers_;
  std::vector<bool> is_stored_;  // Something other than a loop reads it.
  std::vector<Node> rewritten_;
};

}  // namespace

void recompute_in_gradients(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, is_from_gradient)) return;
  Recomputer(graph).repeat_forward_maps();
  Recomputer(graph).repeat_summed_maps();
}

}  // namespace ndg::core
