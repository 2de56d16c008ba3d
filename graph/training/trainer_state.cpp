// A trainer takes its weights and its updater's state from a graph, and gives them back as one.
#include <algorithm>

#include "graph/eager/dispatch.h"
#include "graph/training/arrays.h"
#include "graph/training/modes.h"
#include "graph/training/trainer.h"
#include "ir/suggestions.h"
#include "libnd4j/text.h"
#include "libnd4j/threads.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

// A weight's accumulated gradient is saved with its updater's state, under this key.
constexpr const char* kAccumulated = "accumulated";

TrainingConfiguration configuration_of(const Model& model, std::string_view changes) {
  return {model.graph().training_configuration, changes, model.options().precision == Precision::Float16};
}

Graph graph_to_train(const Model& model, const TrainingConfiguration& configuration) {
  Graph graph = model.graph();
  if (!configuration.losses.empty()) graph.losses = model.find(configuration.losses);
  hoist_statistics(graph);
  return graph;
}

template <typename Suits>
ValueIds find_listed(const Graph& graph, const std::vector<std::string>& names, std::string_view key,
                     std::string_view expected, const Suits& suits) {
  ValueIds ids;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(graph.values, name, &ValueInfo::name);
    if (name.empty() || found == graph.values.end())
      fail(Status::InvalidArgument, "{}: the graph has no value '{}'{}", key, name, suggest_value(graph, name));
    require(suits(ids.emplace_back(found - graph.values.begin())), "{}: expected {}, and '{}' is not one", key,
            expected, name);
  }
  return ids;
}

// A name with a * is a pattern, unless a value has that very name.
template <typename Suits>
std::vector<std::string> with_patterns_expanded(const Graph& graph, const std::vector<std::string>& listed,
                                                const Suits& suits) {
  std::vector<std::string> names;
  for (const std::string& each : listed) {
    if (each.find('*') == std::string::npos || std::ranges::count(graph.values, each, &ValueInfo::name) > 0) {
      names.push_back(each);
      continue;
    }
    const size_t before = names.size();
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const std::string& name = graph.values[id].name;
      if (!name.empty() && matches_wildcards(name, each) && suits(id)) names.push_back(name);
    }
    require(names.size() > before, "frozen: the pattern '{}' matches no weight or running statistic", each);
  }
  return names;
}

StepGraph step_of(const Graph& graph, const TrainingConfiguration& configuration) {
  const auto is_weight = [&](ValueId id) { return graph.values[id].role == ValueInfo::Role::Trainable; };
  std::optional<ValueIds> statistics;
  const auto is_updated = [&](ValueId id) {
    if (is_weight(id)) return true;
    if (!statistics) statistics = running_statistics(graph);
    return std::ranges::count(*statistics, id) > 0;
  };
  const auto can_freeze = [&](ValueId id) { return !configuration.names_anew || is_updated(id); };
  const std::vector<std::string> frozen = with_patterns_expanded(graph, configuration.frozen, is_updated);
  const auto has_blocks = [&](ValueId id) {
    return !configuration.names_anew || (is_weight(id) && graph.values[id].contents.shape().size() == 2);
  };
  const auto is_any = [](ValueId) { return true; };
  std::vector<std::string> carried;
  const Truncation truncation = configuration.truncation.value_or(Truncation());
  carried.reserve(truncation.state.size());
  for (const auto& [input, value] : truncation.state) carried.push_back(value);
  for (const ParameterGroup& group : configuration.groups)
    find_listed(graph, group.weights, "parameterGroups", "a weight", is_any);
  for (const GradientNormalization& each : configuration.normalizations)
    find_listed(graph, each.weights, "gradientNormalization", "a weight", is_any);
  return {graph, find_listed(graph, frozen, "frozen", "a weight or a running statistic", can_freeze),
          find_listed(graph, configuration.sparse, "sparse", "a weight of rank 2", has_blocks),
          configuration.loss_scale.has_value(), find_listed(graph, carried, "truncatedBptt", "a value", is_any)};
}

}  // namespace

Trainer::Trainer(const Model& model, std::string_view changes)
    : Trainer(model,
              with_context([] { return "training configuration"; }, [&] { return configuration_of(model, changes); })) {
}

Trainer::Trainer(const Model& model, TrainingConfiguration configuration)
    : Trainer(model, configuration, graph_to_train(model, configuration)) {}

Trainer::Trainer(const Model& model, TrainingConfiguration& configuration, Graph graph)
    : Trainer(model, configuration, graph, step_of(graph, configuration)) {}

Trainer::Trainer(const Model& model, TrainingConfiguration& configuration, Graph& graph, StepGraph step)
    : configuration_(std::move(configuration)),
      graph_(std::move(graph)),
      weights_(step.weights),
      statistics_(step.statistics),
      step_(std::move(step.graph), model.options()) {
  const ThreadLimit limit(options().threads);
  if (!configuration_.keeps_updater) graph_.updater_states.clear();
  // A weight with no state has not been updated yet. If none has any, the count holds for all, as it does in ND4J.
  const int64_t iterations = configuration_.progress.iterations;
  const int64_t steps_of_others = graph_.updater_states.empty() ? iterations : 0;
  for (const UpdaterState& state : graph_.updater_states)
    configuration_.weight_steps.try_emplace(state.weight, iterations);
  for (const ValueId id : weights_) {
    ValueInfo& weight = graph_.values[id];
    weight.contents = on_device(weight.contents.dense(), step_.device());
    groups_.push_back(configuration_.group_of(weight.name));
    states_.push_back(initial_state(weight));
    if (const std::optional<NDArray> total = saved_array(weight, kAccumulated)) accumulated_.emplace_back(*total);
    configuration_.weight_steps.try_emplace(weight.name, steps_of_others);
    std::erase_if(graph_.updater_states, [&](const UpdaterState& state) { return state.weight == weight.name; });
  }
  // The accumulation starts again if the file has only a part of it.
  if (accumulated_.size() < weights_.size()) configuration_.accumulation.done = 0;
  if (configuration_.accumulation.done == 0) accumulated_.clear();
}

// Half types would round small squares to 0, so their state is wider.
std::optional<NDArray> Trainer::saved_array(const ValueInfo& weight, const std::string& key) const {
  const auto saved = std::ranges::find(graph_.updater_states, weight.name, &UpdaterState::weight);
  if (saved == graph_.updater_states.end()) return std::nullopt;
  const auto found = std::ranges::find_if(saved->arrays, [&](const auto& each) { return each.first == key; });
  if (found == saved->arrays.end()) return std::nullopt;
  const NDArray& contents = weight.contents.dense();
  const NDArray& array = found->second;
  require(array.count() == contents.count() && is_floating(array.dtype()),
          "the updater's '{}' for '{}': expected {}, got {}", key, weight.name, type_of(contents), type_of(array));
  const DType dtype = compute_type(contents.dtype());
  const NDArray converted =
      array.dtype() == dtype ? on_device(array, step_.device()) : copy_of(array, dtype, step_.device());
  return converted.view(contents.shape(), c_strides(contents.shape()));
}

const Updater& Trainer::updater_of(const ValueInfo& weight) const {
  return configuration_.groups[configuration_.group_of(weight.name)].updater;
}

Values Trainer::initial_state(const ValueInfo& weight) const {
  const NamedAttributes fresh = {{"shape", weight.contents.shape()},
                                 {"value", updater_of(weight).initial_state},
                                 {"dtype", compute_type(weight.contents.dtype())}};
  const bool is_saved = std::ranges::count(graph_.updater_states, weight.name, &UpdaterState::weight) > 0;
  Values state;
  for (const std::string& key : updater_of(weight).state_keys) {
    const std::optional<NDArray> saved = saved_array(weight, key);
    require(saved || !is_saved, "the updater's state for '{}' lacks '{}'", weight.name, key);
    state.emplace_back(saved ? *saved : generated(declaration_of(ops::fill), fresh, step_.device()));
  }
  return state;
}

NamedValues Trainer::variables() const {
  std::unique_lock lock = lock_state();
  NamedValues trainables;
  for (const ValueInfo& value : graph_.values) {
    if (value.role == ValueInfo::Role::Trainable) trainables.emplace_back(value.name, value.contents);
  }
  lock.unlock();
  for (auto& [name, value] : trainables) value = copy_of(value.dense(), value.dtype(), step_.device());
  return trainables;
}

std::string Trainer::configuration() const {
  const std::unique_lock lock = lock_state();
  return configuration_.to_json();
}

Graph Trainer::snapshot() const {
  std::unique_lock lock = lock_state();
  Graph graph = graph_;
  graph.training_configuration = configuration_.to_json();
  const std::vector<Values> states = states_;
  const Values accumulated = accumulated_;
  lock.unlock();
  for (ValueInfo& value : graph.values) {
    if (value.contents.is_dense()) value.contents = moved_to(value.contents.dense(), Device::cpu());
  }
  for (size_t i = 0; i < weights_.size(); ++i) {
    UpdaterState& state = graph.updater_states.emplace_back(UpdaterState{graph.values[weights_[i]].name, {}});
    const std::vector<std::string>& keys = configuration_.groups[groups_[i]].updater.state_keys;
    for (size_t k = 0; k < states[i].size(); ++k)
      state.arrays.emplace_back(keys[k], on_device(states[i][k].dense(), Device::cpu()));
    if (!accumulated.empty()) state.arrays.emplace_back(kAccumulated, on_device(accumulated[i].dense(), Device::cpu()));
  }
  return graph;
}

}  // namespace ndg::core
