#include "graph/compiler/compiled_graph.h"

#include <atomic>
#include <boost/container_hash/hash.hpp>
#include <map>

#include "graph/compiler/plan/plan_cache.h"
#include "graph/runtime/interpreter.h"
#include "libnd4j/memory/caches.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core {
namespace {

constexpr size_t kSpareTasks = 256;
constexpr size_t kMaxVariants = 24;

// A region owns the constants that it captures, so that its plans can fold and pack them.
struct CompiledRegion {
  CompiledRegion(const Region& region, const Graph& outer, Constants& constants, const CompileOptions& options)
      : graph(*region.graph), compiled(graph, constants, options) {
    auto input = graph.inputs.end() - std::ssize(region.captures);
    for (const ValueId captured : region.captures) graph.values[*input++].contents = outer.values[captured].contents;
  }

  Graph graph;
  CompiledGraph compiled;
};

// An input that is trainable is a trainer's weight. Those stay where they are from step to step, and so do the arrays
// that a trainer offers for the results.
std::shared_ptr<const Plan> make_plan(const Graph& source, const Stage& stage, SizeBinding sizes, const Values& inputs,
                                      const Values& offered, Constants& constants, const CompileOptions& options) {
  std::vector<PlanInput> planned = plan_inputs(inputs);
  for (size_t i = 0; i < planned.size(); ++i)
    planned[i].is_bound = source.values[stage.inputs[i]].role == ValueInfo::Role::Trainable;
  const bool binds_outputs =
      std::ranges::any_of(planned, &PlanInput::is_bound) && std::ranges::all_of(offered, &Value::is_present);
  return std::make_shared<const Plan>(stage.graph, sizes, planned, constants, options,
                                      binds_outputs ? offered.size() : 0);
}

}  // namespace

struct CompiledGraph::Variant {
  Variant(const Graph& source, const Work& work, const LiveValues& live, const PassContext& context)
      : stage(source, work, live, context) {
    optimize(stage.graph, context);
  }

  std::shared_ptr<Task> known_next() {
    const std::scoped_lock lock(next_mutex);
    return next.lock();
  }

  Stage stage;
  PlanCache plans;  // The keys are the sizes, and the inputs' strides.
  std::mutex next_mutex;
  std::weak_ptr<Task> next;  // It saves a search among all the tasks at each stage of each run.
};

struct CompiledGraph::Task {
  explicit Task(Work remaining) : work(std::move(remaining)) {}

  Work work;
  LruCache<std::monostate, Variant> variants{kMaxVariants};  // Their guards tell them apart.
};

struct CompiledGraph::Caches {
  // One run has a task for each stage, and every node may end up to two stages.
  Caches(const Graph& source, Constants& constants, Device device)
      : tasks(kSpareTasks + 2 * source.nodes.size()), arenas(device), trimmable(device, [this, &constants] {
          tasks.clear();
          constants.forget_folded();
        }) {}

  LruCache<size_t, Task> tasks;  // The keys say how far the work has reached.
  ArenaPool arenas;
  std::mutex regions_mutex;
  std::map<const Region*, CompiledRegion> regions;
  Trimmable trimmable;
};

CompiledGraph::CompiledGraph(const Graph& source, Constants& constants, const CompileOptions& options)
    : source_(source),
      constants_(constants),
      options_(options),
      caches_(std::make_unique<Caches>(source, constants, options.device)) {}

CompiledGraph::~CompiledGraph() = default;

std::shared_ptr<CompiledGraph::Task> CompiledGraph::first_task(const ValueIds& wanted) const {
  return caches_->tasks.find_or_make(
      0, [&](const Task& task) { return task.work.wanted() == wanted; },
      [&] { return std::make_shared<Task>(Work(source_, wanted)); });
}

std::shared_ptr<CompiledGraph::Task> CompiledGraph::task_after(Variant& variant) const {
  if (std::shared_ptr<Task> known = variant.known_next()) return known;
  const Work& rest = variant.stage.rest;
  std::shared_ptr<Task> task = caches_->tasks.find_or_make(
      rest.reached(), [&](const Task& each) { return each.work == rest; },
      [&] { return std::make_shared<Task>(rest); });
  const std::scoped_lock lock(variant.next_mutex);
  variant.next = task;
  return task;
}

std::pair<std::shared_ptr<CompiledGraph::Variant>, std::vector<int64_t>> CompiledGraph::variant_for(
    Task& task, const LiveValues& live) const {
  std::optional<std::vector<int64_t>> sizes;
  std::shared_ptr<Variant> variant = task.variants.find_or_make(
      {}, [&](const Variant& each) { return (sizes = each.stage.bind(live)).has_value(); },
      [&] { return std::make_shared<Variant>(source_, task.work, live, PassContext{constants_, options_}); });
  if (!sizes) sizes = variant->stage.bind(live);
  return {std::move(variant), std::move(sizes).value()};
}

// A plan needs its constants and its arena on the device at once. Node by node, all but one node's arrays can be
// evicted.
Values CompiledGraph::run_stage(Variant& variant, const std::vector<int64_t>& sizes, const Values& inputs,
                                const Values& offered, Profile* profile) const {
  const Graph& graph = variant.stage.graph;
  std::vector<int64_t> key = sizes;
  for (const Value& input : inputs) std::ranges::copy(input.dense().strides(), std::back_inserter(key));
  std::optional<Values> results = variant.plans.run(
      key, options_.device,
      [&] { return make_plan(source_, variant.stage, sizes, inputs, offered, constants_, options_); },
      [&](const Plan& plan) { return plan.run(inputs, caches_->arenas, profile, offered); });
  return results ? *std::move(results) : Interpreter({options_.device, false}, sizes, profile).run(graph, inputs);
}

void CompiledGraph::run_plan(Variant& variant, const std::vector<int64_t>& sizes, LiveValues& live,
                             const Values& offered, Profile* profile) const {
  const Stage& stage = variant.stage;
  for (const auto& [alias, input] : stage.aliases) live.insert_or_assign(alias, LiveValue(live.at(input)));
  if (stage.outputs.empty()) return;
  Values inputs;
  for (const ValueId id : stage.inputs) inputs.push_back(live.at(id).value);
  Values own_offers(offered.empty() ? 0 : stage.outputs.size());
  for (size_t i = 0; i < own_offers.size(); ++i) {
    const size_t index = std::ranges::find(stage.rest.wanted(), stage.outputs[i]) - stage.rest.wanted().begin();
    if (index < offered.size()) own_offers[i] = offered[index];
  }
  const Values results = run_stage(variant, sizes, inputs, own_offers, profile);
  for (size_t i = 0; i < results.size(); ++i)
    live[stage.outputs[i]] = {results[i], &*stage.graph.values[stage.graph.outputs[i]].shape};
  for (size_t i = 0; profile != nullptr && i < stage.graph.nodes.size(); ++i)
    profile->outline(stage.graph, stage.graph.nodes[i]);
}

const CompiledGraph& CompiledGraph::compiled(const Region& region) const {
  const std::scoped_lock lock(caches_->regions_mutex);
  return caches_->regions.try_emplace(&region, region, source_, constants_, options_).first->second.compiled;
}

Value CompiledGraph::find(ValueId id, const LiveValues& live) const {
  const auto found = live.find(id);
  return found != live.end() ? found->second.value : source_.values[id].contents;
}

void CompiledGraph::run_untraceable(const Node& node, LiveValues& live, Profile* profile) const {
  const Interpreter interpreter({options_.device}, {}, profile, [&](const Region& region, const Values& arguments) {
    return compiled(region).run(arguments, region.graph->outputs);
  });
  const Values results = interpreter.run_node(source_, node, [&](ValueId id) { return find(id, live); });
  for (size_t i = 0; i < node.outputs.size(); ++i) live[node.outputs[i]] = {results[i]};
}

Values CompiledGraph::run(const Values& inputs, const ValueIds& wanted, Profile* profile, const Values& offered) const {
  std::shared_ptr<Task> task = first_task(wanted);
  LiveValues live;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Dims>& declared = source_.values[source_.inputs[i]].shape;
    if (inputs[i].is_present()) live[source_.inputs[i]] = {inputs[i], declared ? &*declared : nullptr};
  }
  std::vector<std::string> missing;
  for (const ValueId id : source_.inputs) {
    if (!live.contains(id) && std::ranges::count(task->work.needed(), id) > 0)
      missing.push_back(fmt::format("'{}'", source_.values[id].name));
  }
  require(missing.empty(), "missing input {}", fmt::join(missing, ", "));

  std::vector<std::shared_ptr<Variant>> variants;  // The live values point at their shapes.
  while (true) {
    auto [variant, sizes] = variant_for(*task, live);
    run_plan(*variant, sizes, live, offered, profile);
    for (const Node* node : variant->stage.untraceable) run_untraceable(*node, live, profile);
    if (variant->stage.rest.empty()) break;
    task = task_after(*variants.emplace_back(variant));
    LiveValues kept;
    for (const ValueId id : task->work.needed()) kept.insert(live.extract(id));
    live = std::move(kept);
  }
  Values results;
  for (const ValueId id : wanted) results.push_back(find(id, live));
  return results;
}

}  // namespace ndg::core
