#include "graph/compiled_graph.h"

#include <map>

#include "graph/executor.h"
#include "graph/recent.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core {
namespace {

constexpr size_t kMostTasks = 256;
constexpr size_t kMostVariants = 24;
constexpr size_t kMostPlans = 8;

struct KeyedPlan {
  std::vector<int64_t> key;  // The bound sizes, and the inputs' strides.
  Plan plan;
};

// A constant that it captures is its own, so that its plans can fold and pack that.
struct CompiledRegion {
  CompiledRegion(const Region& region, const Graph& outer, Constants& constants, const CompileOptions& options)
      : graph(*region.graph), compiled(graph, constants, options) {
    auto input = graph.inputs.end() - std::ssize(region.captures);
    for (const ValueId captured : region.captures) graph.values[*input++].contents = outer.values[captured].contents;
  }

  Graph graph;
  CompiledGraph compiled;
};

}  // namespace

struct CompiledGraph::Variant {
  template <typename... Arguments>
  explicit Variant(Arguments&&... arguments) : stage(std::forward<Arguments>(arguments)...) {}

  Stage stage;
  Recent<KeyedPlan, kMostPlans> plans;
};

struct CompiledGraph::Task {
  Task(const Graph& source, const ValueIds& outputs, const std::vector<const Node*>* nodes)
      : wanted(outputs),
        is_first(nodes == nullptr),
        work(source, is_first ? source.nodes_leading_to(wanted) : *nodes, wanted) {}

  ValueIds wanted;
  bool is_first;
  Work work;
  Recent<Variant, kMostVariants> variants;
};

struct CompiledGraph::Caches {
  Recent<Task, kMostTasks> tasks;
  ArenaPool arenas;
  std::mutex regions_mutex;
  std::map<const Region*, CompiledRegion> regions;
};

CompiledGraph::CompiledGraph(const Graph& source, Constants& constants, const CompileOptions& options)
    : source_(source), constants_(constants), options_(options), caches_(std::make_unique<Caches>()) {}

CompiledGraph::~CompiledGraph() = default;

// With no nodes, it is the whole of the work.
std::shared_ptr<CompiledGraph::Task> CompiledGraph::task_for(const ValueIds& wanted,
                                                             const std::vector<const Node*>* nodes) const {
  return caches_->tasks.find_or_make(
      [&](const Task& task) {
        return task.wanted == wanted &&
               (nodes == nullptr ? task.is_first : !task.is_first && task.work.nodes == *nodes);
      },
      [&] { return std::make_shared<Task>(source_, wanted, nodes); });
}

std::pair<std::shared_ptr<CompiledGraph::Variant>, std::vector<int64_t>> CompiledGraph::variant_for(
    Task& task, const ValueIds& wanted, const LiveValues& live) const {
  std::optional<std::vector<int64_t>> sizes;
  std::shared_ptr<Variant> variant = task.variants.find_or_make(
      [&](const Variant& each) { return (sizes = each.stage.bind(live)).has_value(); },
      [&] { return std::make_shared<Variant>(source_, task.work, wanted, live, constants_, options_); });
  if (!sizes) sizes = variant->stage.bind(live);
  return {std::move(variant), std::move(sizes).value()};
}

void CompiledGraph::run_plan(Variant& variant, const std::vector<int64_t>& sizes, LiveValues& live,
                             Profile* profile) const {
  const Stage& stage = variant.stage;
  if (stage.outputs.empty()) return;
  Values inputs;
  std::vector<int64_t> key = sizes;
  for (const ValueId id : stage.inputs) {
    const Strides strides = inputs.emplace_back(live.at(id).value).dense().strides();
    key.insert(key.end(), strides.begin(), strides.end());
  }
  const cuda::CompilingAhead ahead;
  const std::shared_ptr<KeyedPlan> keyed = variant.plans.find_or_make(
      [&](const KeyedPlan& each) { return each.key == key; },
      [&] {
        return std::make_shared<KeyedPlan>(key, Plan(stage.graph, sizes, layouts_of(inputs), constants_, options_));
      });
  const Values results = keyed->plan.run(inputs, caches_->arenas, profile);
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
  const Executor executor({options_.device}, {}, profile, [&](const Region& region, const Values& arguments) {
    return compiled(region).run(arguments, region.graph->outputs);
  });
  const Values results = executor.run_node(source_, node, [&](ValueId id) { return find(id, live); });
  for (size_t i = 0; i < node.outputs.size(); ++i) live[node.outputs[i]] = {results[i]};
}

Values CompiledGraph::run(const Values& inputs, const ValueIds& wanted, Profile* profile) const {
  std::shared_ptr<Task> task = task_for(wanted, nullptr);
  LiveValues live;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Dims>& declared = source_.values[source_.inputs[i]].shape;
    if (inputs[i].is_present()) live[source_.inputs[i]] = {inputs[i], declared ? &*declared : nullptr};
  }
  std::vector<std::string> missing;
  for (const ValueId id : source_.inputs) {
    if (!live.contains(id) && std::ranges::count(task->work.needed, id) > 0)
      missing.push_back(fmt::format("'{}'", source_.values[id].name));
  }
  require(missing.empty(), "missing input {}", fmt::join(missing, ", "));

  std::vector<std::shared_ptr<Variant>> variants;  // The live values point at their shapes.
  while (true) {
    auto [variant, sizes] = variant_for(*task, wanted, live);
    run_plan(*variant, sizes, live, profile);
    for (const Node* node : variant->stage.untraceable) run_untraceable(*node, live, profile);
    if (variant->stage.remaining.empty()) break;
    task = task_for(wanted, &variants.emplace_back(variant)->stage.remaining);
    LiveValues kept;
    for (const ValueId id : task->work.needed) kept.insert(live.extract(id));
    live = std::move(kept);
  }
  Values results;
  for (const ValueId id : wanted) results.push_back(find(id, live));
  return results;
}

}  // namespace ndg::core
