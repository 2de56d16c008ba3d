#include "ops/autodiff/reverse_mode.h"

#include <ranges>

#include "ops/autodiff/block_gradients.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/autodiff/invariants.h"
#include "ops/autodiff/noise.h"
#include "ops/autodiff/pieces.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

// A value with this many readers, as a sequence has in an unrolled recurrence, gets its gradient in pieces.
constexpr size_t kManyReaders = 16;
// Those are scattered a batch at a time, so that neither the pieces that wait nor the whole arrays come to much.
constexpr size_t kMinBatch = 64;
constexpr size_t kMaxBatches = 16;

ValueIds part_of(const ValueIds& ids, size_t begin, size_t end) { return {ids.begin() + begin, ids.begin() + end}; }
void append(ValueIds& to, const ValueIds& more) { to.insert(to.end(), more.begin(), more.end()); }

ValueIds add_inputs(Graph& graph, size_t count) {
  ValueIds added;
  while (added.size() < count) added.push_back(graph.add_value({.role = ValueInfo::Role::Input}));
  return added;
}

// Returns the region's own names for an outer value, which it may capture twice.
ValueIds inputs_for(const Region& region, ValueId outer) {
  const size_t arguments = region.graph->inputs.size() - region.captures.size();
  ValueIds inner;
  for (size_t i = 0; i < region.captures.size(); ++i) {
    if (region.captures[i] == outer) inner.push_back(region.graph->inputs[arguments + i]);
  }
  return inner;
}

// Copies a region's graph, and extends the copy to take gradients from its outputs to its inputs.
struct ReversedRegion {
  explicit ReversedRegion(const Region& source, const ValueIds& outer, size_t arguments)
      : region(source),
        graph(*source.graph),
        upstream(add_inputs(graph, graph.outputs.size())),
        reverse(graph, sources(outer, arguments)) {}

  void run() {
    for (size_t i = 0; i < upstream.size(); ++i) reverse.seed(graph.outputs[i], upstream[i]);
    reverse.run();
    graph.outputs.clear();
  }

  ValueIds sources(const ValueIds& outer, size_t arguments) const {
    ValueIds all = part_of(graph.inputs, 0, arguments);
    for (const ValueId value : outer) append(all, inputs_for(region, value));
    return all;
  }

  // Outputs `total` plus the gradient of an outer value.
  void give_sum(ValueId total, ValueId outer) {
    ValueIds parts = {total};
    for (const ValueId inner : inputs_for(region, outer)) {
      if (const ValueId part = reverse.gradient(inner); part != kAbsent) parts.push_back(part);
    }
    graph.outputs.push_back(reverse.add_node(gradient_or_zeros(), {total, reverse.add_node(gradient_sum(), parts)}));
  }

  Region finish(ValueIds captures) { return {std::make_shared<Graph>(std::move(graph)), std::move(captures)}; }

  const Region& region;
  Graph graph;
  ValueIds upstream;
  ReverseMode reverse;
};

// Holds the pieces that a loop's body reads of its captured values. The reversed loop stacks them, and they are
// scattered after its last step.
struct StackedPieces {
  // `outer` adds nodes around the loop, and `captured` are the values that need gradients.
  StackedPieces(const Node& loop, const ValueIds& captured, ReverseMode& outer, ReversedRegion& body) {
    std::map<ValueId, ValueId> inner_positions;
    for (const auto& [output, source] : lookups_in(loop)) {
      if (std::ranges::count(captured, source) == 0) continue;
      if (!inner_positions.contains(source)) {
        captures.push_back(outer.add_node(own_positions(), {source}));
        inner_positions[source] = inputs.emplace_back(add_inputs(body.graph, 1).front());
      }
      lookups.emplace_back(source, &body.reverse.add_lookup(output, inner_positions[source]));
    }
  }

  // These are the own_positions of those values, outside the body and inside it.
  ValueIds captures;
  ValueIds inputs;
  std::vector<std::pair<ValueId, const ReverseMode::Lookup*>> lookups;
};

ValueIds captures_of(const Node& node, size_t regions) {
  ValueIds all;
  for (size_t i = 0; i < regions; ++i) append(all, node.regions[i].captures);
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

}  // namespace

ReverseMode::ReverseMode(Graph& graph, const ValueIds& sources, ValueIds in_blocks)
    : graph_(graph), in_blocks_(std::move(in_blocks)) {
  separate_noise(graph);
  varies_.resize(graph.values.size());
  parts_.resize(graph.values.size());
  readers_.resize(graph.values.size());
  for (const ValueId source : sources) varies_[source] = true;
  for (const Node& node : graph.nodes) {
    // A region that is still random gives only draws, whose readers answer for them.
    if (node.kind != Node::Kind::Op && node.is_random()) continue;
    const ValueIds read = varying(node.kind == Node::Kind::Op ? node.inputs : node.uses());
    if (read.empty()) continue;
    for (const ValueId used : read) ++readers_[used];
    for (const ValueId output : node.outputs) varies_[output] = true;
  }
}

ValueIds ReverseMode::varying(const ValueIds& values) const {
  ValueIds chosen;
  std::ranges::copy_if(values, std::back_inserter(chosen), [&](ValueId id) { return id != kAbsent && varies_[id]; });
  return chosen;
}

void ReverseMode::seed(ValueId value, ValueId gradient) {
  if (gradient == kAbsent || !varies_[value]) return;
  ValueIds& parts = parts_[value];
  parts.push_back(gradient);
  // The parts are summed as they arrive, or all of them would be in memory at once.
  if (parts.size() > 1 && readers_[value] >= kManyReaders) parts = {add_node(gradient_sum(), parts)};
}

ValueIds ReverseMode::add_node(Node node, size_t outputs) {
  node.name = name_;
  node.outputs.clear();
  while (node.outputs.size() < outputs) node.outputs.push_back(graph_.add_value({}));
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ValueId ReverseMode::add_node(const OpDecl& op, const ValueIds& inputs, const NamedAttributes& attributes) {
  return add_node({.inputs = inputs, .op = &op, .attributes = Attributes(op.attribute_specs, attributes)}, 1).front();
}

// Returns the positions and the gradients of the piece.
ValueIds ReverseMode::add_node_in_pieces(const ValueIds& sources, Node backward, ValueId own_positions) {
  backward.op = &in_pieces(*backward.op);
  backward.inputs.push_back(own_positions);
  const ValueIds results = add_node(std::move(backward), sources.size() + 2);
  for (size_t i = 0; i < sources.size(); ++i) seed(sources[i], results[i]);
  return part_of(results, sources.size(), results.size());
}

void ReverseMode::add_piece(ValueId value, const ValueIds& piece) {
  ValueIds& pieces = pieces_[value];
  append(pieces, piece);
  if (pieces.size() / 2 >= std::max(kMinBatch, readers_[value] / kMaxBatches)) scatter_pieces(value);
}

void ReverseMode::scatter_pieces(ValueId value) {
  const auto pieces = pieces_.extract(value);
  if (!pieces) return;
  ValueIds inputs = {value};
  append(inputs, pieces.mapped());
  seed(value, add_node(gradient_from_pieces(), inputs));
}

ValueId ReverseMode::gradient(ValueId value) {
  scatter_pieces(value);
  ValueIds& parts = parts_[value];
  if (parts.size() > 1) parts = {add_node(gradient_sum(), parts)};
  return parts.empty() ? kAbsent : parts.front();
}

ValueId ReverseMode::gradient_or_zeros(ValueId value) {
  return add_node(core::gradient_or_zeros(), {value, gradient(value)});
}

void ReverseMode::add_gradient_node(const Node& node, const std::vector<bool>& wanted, bool gives_blocks) {
  ValueIds sources;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) sources.push_back(node.inputs[i]);
  }
  if (sources.empty()) return;
  Node backward = node;
  backward.op = &gradient_of(*node.op, wanted, node.outputs.size());
  if (gives_blocks) backward.op = &in_blocks(*backward.op);
  for (const ValueId output : node.outputs) backward.inputs.push_back(gradient(output));
  const bool may_select = wanted[0] && !node.op->is_expression() && !node.op->size_from_data && !gives_blocks;
  if (const auto lookup = lookups_.find(node.outputs[0]); may_select && lookup != lookups_.end()) {
    lookup->second.piece = add_node_in_pieces(sources, std::move(backward), lookup->second.own_positions);
    return;
  }
  if (may_select && readers_[sources[0]] >= kManyReaders)
    return add_piece(sources[0], add_node_in_pieces(sources, std::move(backward), kAbsent));
  const ValueIds gradients = add_node(std::move(backward), sources.size());
  for (size_t i = 0; i < sources.size(); ++i) seed(sources[i], gradients[i]);
}

void ReverseMode::reverse_op(const Node& node) {
  std::vector<bool> wanted;
  for (const ValueId input : node.inputs) {
    const bool gives_blocks = std::ranges::count(in_blocks_, input) > 0;
    if (gives_blocks) {
      std::vector<bool> alone(node.inputs.size());
      alone[wanted.size()] = true;
      add_gradient_node(node, alone, true);
    }
    wanted.push_back(input != kAbsent && varies_[input] && !gives_blocks);
  }
  add_gradient_node(node, wanted, false);
}

// The branch that was taken runs again, and then backward.
void ReverseMode::reverse_branch(const Node& node) {
  const ValueIds sources = varying(captures_of(node, 2));
  ValueIds given;
  for (const ValueId output : node.outputs) given.push_back(gradient_or_zeros(output));
  for (const ValueId source : sources) given.push_back(add_node(core::gradient_or_zeros(), {source}));
  Node backward{.kind = Node::Kind::If, .inputs = node.inputs};
  for (const Region& region : node.regions) {
    ReversedRegion reversed(region, sources, 0);
    reversed.run();
    const ValueIds zeros = add_inputs(reversed.graph, sources.size());
    for (size_t i = 0; i < sources.size(); ++i) reversed.give_sum(zeros[i], sources[i]);
    append(reversed.graph.inputs, reversed.upstream);
    append(reversed.graph.inputs, zeros);
    ValueIds captures = region.captures;
    append(captures, given);
    backward.regions.push_back(reversed.finish(captures));
  }
  const ValueIds gradients = add_node(std::move(backward), sources.size());
  for (size_t i = 0; i < sources.size(); ++i) seed(sources[i], gradients[i]);
}

// The loop's gradient would otherwise stack a copy of each invariant value for each step. One carried value stays, by
// which the steps are counted.
Node ReverseMode::without_invariants(Node loop) {
  for (const size_t position : invariants_of(loop)) {
    if (loop.carried == 1) break;
    if (position < loop.outputs.size()) seed(loop.inputs[position], gradient(loop.outputs[position]));
    capture_invariant(loop, position);
  }
  return loop;
}

// The loop runs again to stack the carried values that each step began with. A second loop goes over those from last to
// first, and carries the gradients of the carried and the captured values.
void ReverseMode::reverse_loop(const Node& node) {
  const Region& body = node.regions.front();
  const size_t carried = node.carried;
  const size_t arguments = node.inputs.size();
  const ValueIds captured = varying(captures_of(node, 1));
  const auto flipped = [&](ValueId id) { return add_node(Registry::get().at("reverse"), {id}, {{"axes", 0}}); };

  Node stacking_loop = node;
  Graph stacking_body = *body.graph;
  stacking_body.outputs.resize(carried);
  append(stacking_body.outputs, part_of(stacking_body.inputs, 0, carried));
  stacking_loop.regions.front().graph = std::make_shared<Graph>(std::move(stacking_body));
  ValueIds sequences = part_of(add_node(std::move(stacking_loop), 2 * carried), carried, 2 * carried);
  append(sequences, part_of(node.inputs, carried, arguments));

  Node backward{.kind = Node::Kind::While, .carried = carried + captured.size()};
  for (size_t i = 0; i < node.outputs.size(); ++i)
    (i < carried ? backward.inputs : sequences).push_back(gradient_or_zeros(node.outputs[i]));
  for (const ValueId source : captured) backward.inputs.push_back(add_node(core::gradient_or_zeros(), {source}));
  for (const ValueId sequence : sequences) backward.inputs.push_back(flipped(sequence));

  ReversedRegion reversed(body, captured, arguments);
  const StackedPieces pieces(node, captured, *this, reversed);
  reversed.run();
  const ValueIds& own = body.graph->inputs;
  const ValueIds totals = add_inputs(reversed.graph, captured.size());
  for (size_t i = 0; i < carried; ++i) reversed.graph.outputs.push_back(reversed.reverse.gradient_or_zeros(own[i]));
  for (size_t i = 0; i < captured.size(); ++i) reversed.give_sum(totals[i], captured[i]);
  for (size_t i = carried; i < arguments; ++i)
    reversed.graph.outputs.push_back(reversed.reverse.gradient_or_zeros(own[i]));
  for (const auto& [source, lookup] : pieces.lookups) append(reversed.graph.outputs, lookup->piece);
  const size_t results = reversed.graph.outputs.size();
  reversed.graph.inputs = part_of(reversed.upstream, 0, carried);
  for (const ValueIds& next :
       {totals, part_of(own, 0, arguments), part_of(reversed.upstream, carried, reversed.upstream.size()),
        part_of(own, arguments, own.size()), pieces.inputs})
    append(reversed.graph.inputs, next);
  ValueIds captures = body.captures;
  append(captures, pieces.captures);
  backward.regions.push_back(reversed.finish(captures));

  const ValueIds gradients = add_node(std::move(backward), results);
  for (size_t i = 0; i < captured.size(); ++i) seed(captured[i], gradients[carried + i]);
  for (size_t i = 0; i < arguments; ++i)
    seed(node.inputs[i], i < carried ? gradients[i] : flipped(gradients[captured.size() + i]));
  for (size_t next = arguments + captured.size(); const auto& [source, lookup] : pieces.lookups) {
    if (lookup->piece.empty()) continue;
    add_piece(source, part_of(gradients, next, next + 2));
    next += 2;
  }
}

void ReverseMode::run() {
  for (size_t index = graph_.nodes.size(); index-- > 0;) {
    const auto is_reached = [&](ValueId id) { return id < std::ssize(parts_) && !parts_[id].empty(); };
    if (std::ranges::none_of(graph_.nodes[index].outputs, is_reached)) continue;
    const Node node = graph_.nodes[index];
    const ValueIds sources = varying(node.kind == Node::Kind::Op ? node.inputs : node.uses());
    if (sources.empty()) continue;
    name_ = node.name;
    if (node.kind == Node::Kind::Op) {
      reverse_op(node);
    } else {
      node.kind == Node::Kind::If ? reverse_branch(node) : reverse_loop(without_invariants(node));
    }
  }
}

}  // namespace ndg::core
