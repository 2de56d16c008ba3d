#include "graph/compiler/steps/step_stage.h"

#include <map>
#include <set>

#include "graph/compiler/steps/cache_appends.h"
#include "graph/compiler/steps/range_gathers.h"
#include "ir/op_decl.h"
#include "ops/core/fused/cached_attention.h"

namespace ndg::core {
namespace {

namespace cached = cached_attention;
using Kind = StepStage::Input::Kind;

constexpr int64_t kTimeAxis = 2;

// Calls use(size) for each size in a node's attributes, and in the types of its values and its regions.
void for_each_size(const Graph& graph, const Node& node, const std::function<void(const Dim&)>& use) {
  for (const ValueIds& ids : {node.uses(), node.outputs}) {
    for (const ValueId id : ids) std::ranges::for_each(*graph.values[id].shape, use);
  }
  for (const AttributeSpec& spec : node.attributes.specs()) {
    const AttributeValue& value = node.attributes.get(spec.name);
    if (value.type() == AttributeType::Integer) use(value.as<Dim>());
    if (value.type() == AttributeType::Integers) std::ranges::for_each(value.as<Dims>(), use);
  }
  for (const Region& region : node.regions) {
    for (const Node& inner : region.graph->nodes) for_each_size(*region.graph, inner, use);
  }
}

// Tells which sizes grow with the caches, by evaluating them for one more token. Many more could pass the end of a
// table of positions. A wrong answer only costs more plans, since a plan is looked up by all the sizes that it uses.
class Growth {
 public:
  void add_growing(const Dim& symbol) { set(symbol, symbol.current() + 1); }
  void add_steady(const Dim& size) { set(size, size.current()); }

  bool grows(const Dim& size) { return later(size) != size.current(); }
  bool grows(const Dims& shape) {
    return std::ranges::any_of(shape, [&](const Dim& size) { return grows(size); });
  }

 private:
  void set(const Dim& size, int64_t value) {
    if (!size.is_fixed()) later_[size.identity().second] = value;
  }

  int64_t later(const Dim& size) {
    if (size.is_fixed()) return size.current();
    if (const auto known = later_.find(size.identity().second); known != later_.end()) return known->second;
    const auto [operation, a, b] = SizeTrace::definition_of(size);
    const bool is_symbol = operation == SizeTrace::Operation::Symbol;
    const int64_t right = is_symbol ? 0 : later(b);
    const bool is_known = is_symbol || (operation == SizeTrace::Operation::Divide && right <= 0);
    return later_[size.identity().second] =
               is_known ? size.current() : SizeTrace::apply(operation, later(a), right).current();
  }

  std::unordered_map<int64_t, int64_t> later_;
};

// The passes have added the same nodes for each layer's masks and lengths.
void merge_equal_nodes(Graph& graph) {
  std::unordered_map<std::string, ValueId> known;
  std::unordered_map<ValueId, ValueId> merged;
  for (Node& node : graph.nodes) {
    std::string key = fmt::format("{} {}", fmt::ptr(node.op), node.attributes);
    for (ValueId& input : node.inputs) {
      if (const auto found = merged.find(input); found != merged.end()) input = found->second;
      const bool is_constant = input != kAbsent && graph.values[input].contents.is_present();
      key += ";" + (is_constant ? identity_of(graph.values[input].contents.dense()) : std::to_string(input));
    }
    if (node.kind != Node::Kind::Op || node.outputs.size() > 1 ||
        (node.op->behaviour != Behaviour::Pure && !node.is_view()))
      continue;
    merged[node.outputs[0]] = known.try_emplace(std::move(key), node.outputs[0]).first->second;
  }
  graph.prune();
}

// The caches double when they are full. There is no comparison here, which would be a guard.
Dim capacity_for(const Dim& length, const Dim& capacity) {
  const Dim is_full = min(max(length - capacity, 0), 1);
  return max(capacity + is_full * capacity, divide_up(length, StepStage::kBucket) * StepStage::kBucket);
}

bool updates_cache(const Node& node, const ValueIds& pasts) {
  return node.is(ops::cached_attention) && std::ranges::count(pasts, node.inputs[cached::PastKeys]) > 0;
}

// Makes inputs of the main graph for the values that it reads from the nodes whose sizes grow.
class Splitter {
 public:
  Splitter(Graph& graph, const ValueIds& pasts, Growth growth)
      : graph_(graph), pasts_(pasts), growth_(std::move(growth)) {}

  // One query's mask is as wide as the caches. A prompt's would be large, and has a plan of its own in any case.
  void cut_masks(const Dim& length, const Dim& capacity) {
    for (Node& node : graph_.nodes) {
      if (!updates_cache(node, pasts_)) continue;
      for (size_t input = cached::ScoreBias; input <= cached::Kept && input < node.inputs.size(); ++input) {
        ValueId& mask = node.inputs[input];
        if (mask == kAbsent) continue;
        Type padded = graph_.values[mask].type();
        const bool is_one_query = graph_.values[node.inputs[cached::Queries]].type().size(kTimeAxis) == 1;
        padded.shape.back() = is_one_query ? capacity : capacity_for(length, 0);
        growth_.add_steady(padded.shape.back());
        mask = input_for(mask, padded, Kind::Mask);
      }
    }
  }

  // Returns false if a result's size grows, or the caches are read by a node whose sizes do.
  bool cut_growing_nodes() {
    std::vector<bool> is_of_lengths(graph_.values.size());
    const auto cut = [&](ValueId& id) {
      if (id != kAbsent && is_of_lengths[id]) id = input_for(id, graph_.values[id].type(), Kind::OfLengths);
    };
    for (Node& node : graph_.nodes) {
      bool grows = false;
      for_each_size(graph_, node, [&](const Dim& size) { grows = grows || growth_.grows(size); });
      if (grows && node.is(ops::cached_attention)) return false;
      for (const ValueId output : node.outputs) is_of_lengths[output] = grows;
      if (grows) continue;
      std::ranges::for_each(node.inputs, cut);
      for (Region& region : node.regions) std::ranges::for_each(region.captures, cut);
    }
    std::ranges::for_each(graph_.outputs, cut);
    return std::ranges::none_of(graph_.outputs, [&](ValueId id) { return growth_.grows(*graph_.values[id].shape); });
  }

  ValueIds results;  // These are the values that were cut off, and the rest are the inputs that stand for them.
  ValueIds inputs;
  std::vector<Kind> kinds;

 private:
  ValueId input_for(ValueId value, const Type& type, Kind kind) {
    const auto [known, is_new] = made_.try_emplace({value, kind});
    if (!is_new) return known->second;
    results.push_back(value);
    kinds.push_back(kind);
    return known->second = inputs.emplace_back(
               graph_.add_value({.role = ValueInfo::Role::Input, .dtype = type.dtype, .shape = type.shape}));
  }

  Graph& graph_;
  const ValueIds& pasts_;
  Growth growth_;
  std::map<std::pair<ValueId, Kind>, ValueId> made_;
};

// Drops the values that no node touches, since the interpreter has a slot for each.
Graph compacted(const Graph& graph, const ValueIds& inputs, const ValueIds& outputs) {
  Graph small;
  std::unordered_map<ValueId, ValueId> ids;
  const auto renumber = [&](ValueId& id) {
    if (id == kAbsent) return;
    const auto [known, is_new] = ids.try_emplace(id);
    if (is_new) known->second = small.add_value(graph.values[id]);
    id = known->second;
  };
  std::ranges::for_each(small.inputs = inputs, renumber);
  for (const Node* each : graph.nodes_leading_to(outputs)) {
    Node& node = small.nodes.emplace_back(*each);
    std::ranges::for_each(node.inputs, renumber);
    std::ranges::for_each(node.outputs, renumber);
    for (Region& region : node.regions) std::ranges::for_each(region.captures, renumber);
  }
  std::ranges::for_each(small.outputs = outputs, renumber);
  return small;
}

std::set<ValueId> values_read(const Graph& graph, const ValueIds& wanted) {
  std::set<ValueId> read(wanted.begin(), wanted.end());
  for (const Node* node : graph.nodes_leading_to(wanted)) {
    for (const ValueId used : node->uses()) read.insert(used);
  }
  return read;
}

Dims sizes_used(const Graph& graph) {
  Dims sizes;
  std::set<int64_t> seen;
  const auto add = [&](const Dim& size) {
    if (!size.is_fixed() && seen.insert(size.identity().second).second) sizes.push_back(size);
  };
  for (const ValueId input : graph.inputs) std::ranges::for_each(*graph.values[input].shape, add);
  for (const Node& node : graph.nodes) for_each_size(graph, node, add);
  return sizes;
}

}  // namespace

StepStage::StepStage(const Graph& source, const Work& work, size_t results, const LiveValues& live,
                     const StepForm& form, int64_t capacity, const PassContext& context)
    : stage_(source, work, live, context) {
  const Dim symbol = stage_.add_symbol(capacity);
  is_split_ = stage_.rest.empty() && stage_.untraceable.empty() && split(results, form, symbol, context);
  stage_.graph = {};
}

bool StepStage::split(size_t results, const StepForm& form, const Dim& capacity, const PassContext& context) {
  Graph& graph = stage_.graph;
  const auto traced = [&](ValueId source, const ValueIds& sources, const ValueIds& own) {
    const size_t index = std::ranges::find(sources, source) - sources.begin();
    return index < sources.size() ? own[index] : kAbsent;
  };
  const auto traced_input = [&](ValueId source) { return traced(source, stage_.inputs, graph.inputs); };
  ValueIds outputs;
  for (const ValueId wanted : stage_.rest.wanted()) {
    const auto alias = std::ranges::find(stage_.aliases, wanted, &std::pair<ValueId, ValueId>::first);
    outputs.push_back(alias != stage_.aliases.end() ? traced_input(alias->second)
                                                    : traced(wanted, stage_.outputs, graph.outputs));
  }
  ValueIds pasts;
  std::ranges::transform(form.pasts, std::back_inserter(pasts), traced_input);
  if (std::ranges::count(outputs, kAbsent) + std::ranges::count(pasts, kAbsent) > 0) return false;
  graph.outputs = outputs;

  Growth growth;
  Dim room = 0;
  if (!pasts.empty()) {
    const std::optional<Dim> appended = append_in_place(graph, pasts, context);
    if (!appended) return false;
    length = *appended;
    room = capacity_for(length, capacity);
    for (const ValueId past : pasts) growth.add_growing(graph.values[past].type().size(kTimeAxis));
    growth.add_steady(room);
  }
  if (const ValueId mask = traced_input(form.mask); mask != kAbsent)
    growth.add_growing(graph.values[mask].type().size(-1));
  graph.outputs.erase(graph.outputs.begin() + static_cast<ptrdiff_t>(results), graph.outputs.end() - std::ssize(pasts));
  for (size_t i = 0; i < pasts.size(); ++i) {
    for (const ValueId cache : {pasts[i], graph.outputs[results + i]}) {
      ValueInfo& info = graph.values[cache];
      info.shape.value()[kTimeAxis] = room;
      info.dtype = form.cache_dtype.value_or(*info.dtype);
    }
  }
  merge_equal_nodes(graph);

  const Graph whole = graph;
  Splitter splitter(graph, pasts, growth);
  splitter.cut_masks(length, room);
  if (!splitter.cut_growing_nodes()) return false;
  const std::set<ValueId> read = values_read(graph, graph.outputs);
  ValueIds main_inputs;
  ValueIds cut_off;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (!read.contains(graph.inputs[i])) continue;
    main_inputs.push_back(graph.inputs[i]);
    const auto cache = static_cast<int>(std::ranges::find(pasts, graph.inputs[i]) - pasts.begin());
    inputs.push_back(cache < std::ssize(pasts) ? Input{Kind::Cache, cache} : Input{Kind::Feed, stage_.inputs[i]});
  }
  for (size_t i = 0; i < splitter.inputs.size(); ++i) {
    if (!read.contains(splitter.inputs[i])) continue;
    main_inputs.push_back(splitter.inputs[i]);
    inputs.push_back({splitter.kinds[i], static_cast<int>(cut_off.size())});
    cut_off.push_back(splitter.results[i]);
  }

  // The host's part cannot wait for a result of the device's.
  const std::set<ValueId> read_on_host = values_read(whole, cut_off);
  if (std::ranges::any_of(pasts, [&](ValueId past) { return read_on_host.contains(past); })) return false;
  ValueIds host_inputs;
  for (size_t i = 0; i < whole.inputs.size(); ++i) {
    if (!read_on_host.contains(whole.inputs[i])) continue;
    host_inputs.push_back(whole.inputs[i]);
    read_for_lengths.push_back(stage_.inputs[i]);
  }
  of_lengths = compacted(whole, host_inputs, cut_off);
  // A model's real work must stay on its device, and a draw that both graphs made would differ.
  const auto is_too_much = [](const Node& node) {
    return node.kind != Node::Kind::Op || node.is_random() || node.op->traits.precision == PrecisionClass::Accumulated;
  };
  if (std::ranges::any_of(of_lengths.nodes, is_too_much)) return false;
  view_range_gathers(of_lengths, context);
  main = compacted(graph, main_inputs, graph.outputs);
  plan_sizes = sizes_used(main);
  optimize(main, context);
  return true;
}

}  // namespace ndg::core
