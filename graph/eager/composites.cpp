#include "graph/eager/composites.h"

#include <mutex>

#include "graph/backends/backend.h"
#include "graph/compiler/fusion/fusion.h"
#include "graph/custom/user_ops.h"
#include "graph/runtime/interpreter.h"
#include "graph/runtime/model.h"
#include "libnd4j/memory/caches.h"
#include "ops/compose.h"

namespace ndg::core {
namespace {

struct Expansion {
  SizeTrace sizes;
  Graph graph;
};
struct ExpansionCache : LruCache<std::string, const Expansion> {
  static constexpr size_t kMaxExpansions = 1024;
  static constexpr size_t kMaxVariants = 8;

  ExpansionCache() : LruCache(kMaxExpansions, kMaxVariants) {}

  Trimmable trimmable{Device::cpu(), [this] { clear(); }};
};

class SparseBuilder : public Builder {
  // Expanding a composite would lose its sparse rule.
  bool keeps_whole(const Call& call) const override { return call.op().sparse_rule != nullptr; }

  // A filled matrix would pass for an array of the caller's, beside which a result may be dense.
  Vars add_op(const Call& call, const Vars& inputs, const Types& outputs) override {
    if (call.op().handle != ops::fill || call.input_count() > 0 || outputs.front().rank() != 2)
      return Builder::add_op(call, inputs, outputs);
    return {broadcast_to(full(*this, {outputs.front().dtype, {}}, call.scalar("value")), outputs.front().shape)};
  }
};

std::shared_ptr<const Expansion> expand(const Call& call, bool optimize, Builder&& builder) {
  auto expansion = std::make_shared<Expansion>();
  const Vars inputs = symbolic_inputs(call, expansion->sizes, builder);
  expansion->graph = builder.finish(builder.call(call.op(), inputs, call));
  if (optimize) expansion->graph = fuse_expressions(std::move(expansion->graph));
  return expansion;
}

struct Planned {
  Planned(Graph graph, Device device) : model(std::move(graph), {device}) {}

  Model model;
  // These sizes are known to give the model's number of results.
  mutable LruCache<std::vector<int64_t>, std::monostate> sizes{16};
};

struct PlannedCalls : LruCache<std::string, Planned> {
  PlannedCalls() : LruCache(64) {}

  Trimmable trimmable{std::nullopt, [this] { clear(); }};
};

// A loop repeats its steps many times, and a GPU finishes a small node sooner than the host can queue it.
bool gains_from_plan(const Call& call, const Graph& expansion, Device device) {
  constexpr int kMinNodes = 3;
  // No plan holds text, so the model would only hand the node back.
  if (call.holds_arrays() || std::ranges::count(expansion.values, DType::Utf8, &ValueInfo::dtype) > 0) return false;
  if (std::ranges::count(expansion.nodes, Node::Kind::While, &Node::kind) > 0) return true;
  return backend_for(device).capabilities({device}).is_launch_bound && call.op().behaviour == Behaviour::Pure &&
         std::ranges::count_if(expansion.nodes, std::not_fn(&Node::is_view)) >= kMinNodes;
}

std::shared_ptr<Planned> planned(const Call& call, const std::string& key, const std::vector<int64_t>& sizes,
                                 Device device) {
  static auto* const cache = new PlannedCalls;
  const auto is_here = [&](const Planned& each) { return each.model.device() == device; };
  if (auto found = cache->find(key, [&](const Planned& each) { return is_here(each) && each.sizes.find(sizes); }))
    return found;
  Graph graph = graph_of_one_node(call);
  std::shared_ptr<Planned> found = cache->find_or_make(
      key, [&](const Planned& each) { return is_here(each) && each.model.graph().outputs == graph.outputs; },
      [&] { return std::make_shared<Planned>(std::move(graph), device); });
  found->sizes.find_or_make(sizes, [] { return std::make_shared<std::monostate>(); });
  return found;
}

}  // namespace

std::string trace_key(const Call& call) {
  std::string key = fmt::format("{} {}", fmt::ptr(&call.op()), static_cast<const Attributes&>(call));
  for (size_t i = 0; i < call.input_count(); ++i) {
    key += ';';
    if (call.has_input(i)) key += {static_cast<char>(call.input(i).dtype), static_cast<char>(call.input(i).rank())};
  }
  return key;
}

std::vector<int64_t> input_sizes(const Call& call) {
  std::vector<int64_t> sizes;
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (call.has_input(i)) std::ranges::transform(call.input(i).shape, std::back_inserter(sizes), &Dim::value);
  }
  return sizes;
}

Vars symbolic_inputs(const Call& call, SizeTrace& sizes, Builder& builder) {
  Vars inputs(call.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!call.has_input(i)) continue;
    Type type = call.input(i);
    for (Dim& size : type.shape) size = sizes.new_symbol(size.value());
    inputs[i] = builder.input(type);
  }
  return inputs;
}

Vars call_on_new_inputs(const Call& call, Builder& builder) {
  Vars inputs(call.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (call.has_input(i)) inputs[i] = builder.input(call.input(i));
  }
  return builder.call(call.op(), inputs, call);
}

Graph graph_of_one_node(const Call& call) {
  Graph graph;
  Node node{.op = &call.op(), .attributes = static_cast<const Attributes&>(call)};
  for (size_t i = 0; i < call.input_count(); ++i) {
    node.inputs.push_back(
        call.has_input(i) ? graph.inputs.emplace_back(graph.add_value({.role = ValueInfo::Role::Input})) : kAbsent);
  }
  Builder builder;
  for (size_t left = call_on_new_inputs(call, builder).size(); left > 0; --left)
    node.outputs.push_back(graph.add_value({}));
  graph.outputs = graph.nodes.emplace_back(std::move(node)).outputs;
  return graph;
}

Values run_composite(const Call& call, const Values& inputs, const RunOptions& options) {
  static auto* const cache = new ExpansionCache;
  const bool has_sparse = std::ranges::any_of(inputs, &Value::is_sparse);
  const std::string key = fmt::format("{} {} {}", options.optimize, has_sparse, trace_key(call));
  const std::vector<int64_t> sizes = input_sizes(call);
  Values present;
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (call.has_input(i)) present.push_back(inputs[i]);
  }

  const auto run_planned = [&] {
    const std::shared_ptr<Planned> own = planned(call, key, sizes, options.device.value());
    return own->model.compute(present, own->model.graph().outputs);
  };
  const auto run = [&](const Graph& graph, const std::vector<int64_t>& bound_sizes) {
    return options.optimize && gains_from_plan(call, graph, options.device.value())
               ? run_planned()
               : Interpreter(options, bound_sizes).run(graph, present);
  };
  // A user's body is not written with the engine in mind, so it goes through all the passes.
  if (options.optimize && user_op_behind(call.op()) != nullptr) return run_planned();
  std::optional<std::vector<int64_t>> binding;
  const auto serves = [&](const Expansion& each) { return (binding = each.sizes.bind(sizes)).has_value(); };
  if (const auto known = cache->find(key, serves)) return run(known->graph, binding.value());
  const auto expansion = has_sparse ? expand(call, false, SparseBuilder()) : expand(call, options.optimize, Builder());
  // The cache would keep a file's arrays, or the constants of an op that it brought, for longer than its graphs last.
  const UserOp* user = user_op_behind(call.op());
  if (!call.holds_arrays() && (user == nullptr || user->definition.empty())) cache->add(key, expansion);
  return run(expansion->graph, expansion->sizes.bind(sizes).value());
}

}  // namespace ndg::core
