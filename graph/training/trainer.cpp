#include "graph/training/trainer.h"

#include <algorithm>

#include "graph/runner.h"
#include "graph/training/packing.h"
#include "graph/training/update.h"
#include "libnd4j/threads.h"
#include "loops/random_state.h"
#include "ops/registry.h"
#include "ops/sparse/support.h"

namespace ndg::core {
namespace {

// A step's draws are numbered from its iteration times this, and the shuffles come after all the steps.
constexpr uint64_t kDrawsInStep = uint64_t{1} << 24;
constexpr uint64_t kFirstShuffle = uint64_t{1} << 62;

NDArray generated(std::string_view op, const NamedAttributes& attributes, Device device) {
  const OpDecl& declaration = Registry::get().at(op);
  return run_op(declaration, {}, Attributes(declaration.attribute_specs, attributes), {device}).front().dense();
}

Graph with_losses(const Model& model, const TrainingConfiguration& configuration) {
  Graph graph = model.graph();
  if (!configuration.losses.empty()) graph.losses = model.find(configuration.losses);
  return graph;
}

void check_vector(std::string_view name, const NDArray& vector, DType dtype, int64_t size) {
  require(vector.dtype() == dtype && vector.shape() == Shape{size}, "{}: expected {}[{}], got {}", name, dtype, size,
          type_of(vector));
}

// For writing in place.
Value unshared(const Value& value, Device device) {
  const NDArray& array = value.dense();
  const bool is_own = array.buffer().use_count() == 1 && is_c_contiguous(array.shape(), array.strides());
  return is_own ? value : copy_of(value, array.dtype(), device);
}

// An update writes to no array that has another holder, so those of the CPU can be shared.
NDArray on_device(const NDArray& array, Device device) {
  return array.home() == device ? in_c_order(array) : copy_of(array, array.dtype(), device);
}

}  // namespace

Trainer::Trainer(const Model& model, std::string_view changes)
    : Trainer(model,
              with_context([] { return "training configuration"; },
                           [&] { return TrainingConfiguration(model.graph().training_configuration, changes); })) {}

Trainer::Trainer(const Model& model, TrainingConfiguration configuration)
    : Trainer(model, configuration,
              StepGraph(with_losses(model, configuration), model.find(configuration.frozen),
                        model.find(configuration.sparse))) {}

Trainer::Trainer(const Model& model, TrainingConfiguration& configuration, StepGraph step)
    : configuration_(std::move(configuration)),
      graph_(with_losses(model, configuration_)),
      weights_(step.weights),
      statistics_(step.statistics),
      step_(std::move(step.graph), model.options()) {
  const ThreadLimit limit(options().threads);
  if (!configuration_.keeps_updater) graph_.updater_states.clear();
  for (const ValueId id : weights_) {
    ValueInfo& weight = graph_.values[id];
    weight.contents = on_device(weight.contents.dense(), step_.device());
    states_.push_back(initial_state(weight));
    std::erase_if(graph_.updater_states, [&](const UpdaterState& state) { return state.weight == weight.name; });
  }
}

// Half types would round small squares to 0, so their state is wider.
Values Trainer::initial_state(const ValueInfo& weight) const {
  const NDArray& contents = weight.contents.dense();
  const DType dtype = compute_type(contents.dtype());
  const auto saved = std::ranges::find(graph_.updater_states, weight.name, &UpdaterState::weight);
  Values state;
  for (const std::string& key : configuration_.updater.state_keys) {
    if (saved == graph_.updater_states.end()) {
      state.emplace_back(generated(
          "fill", {{"shape", contents.shape()}, {"value", configuration_.updater.initial_state}, {"dtype", dtype}},
          step_.device()));
      continue;
    }
    const auto found = std::ranges::find_if(saved->arrays, [&](const auto& each) { return each.first == key; });
    require(found != saved->arrays.end(), "the updater's state for '{}' lacks '{}'", weight.name, key);
    const NDArray& array = found->second;
    require(array.count() == contents.count() && is_floating(array.dtype()),
            "the updater's '{}' for '{}': expected {}, got {}", key, weight.name, type_of(contents), type_of(array));
    const NDArray placed =
        array.dtype() == dtype ? on_device(array, step_.device()) : copy_of(array, dtype, step_.device());
    state.emplace_back(placed.view(contents.shape(), c_strides(contents.shape())));
  }
  return state;
}

Values Trainer::changing_values() const {
  Values values;
  for (const ValueIds* ids : {&weights_, &statistics_}) {
    for (const ValueId id : *ids) values.push_back(graph_.values[id].contents);
  }
  return values;
}

std::pair<Values, double> Trainer::evaluate(const Values& changing, const NamedValues& feeds, int64_t draw) const {
  Values inputs = step_.bind_inputs(feeds);
  std::ranges::copy(changing, inputs.end() - std::ssize(changing));
  const OwnDraws draws(configuration_.seed, draw * kDrawsInStep);
  Values results = step_.compute(inputs, step_.graph().outputs);
  // Reading the loss also raises any error that a device has met.
  double loss = 0;
  for (size_t i = changing.size(); i < results.size(); ++i) loss += scalars_of(results[i].dense()).front().to_double();
  results.resize(changing.size());
  return {std::move(results), loss};
}

// Nothing changes until all the next values have been found, so running out of memory leaves the trainer as it was.
void Trainer::advance(Values changes) {
  const Device device = step_.device();
  const Update update(configuration_);
  const Values statistics(changes.begin() + std::ssize(weights_), changes.end());
  changes.resize(weights_.size());
  Values gradients = clipped(std::move(changes), configuration_.clipping, device);
  std::vector<std::pair<Value*, Value>> replacements;
  for (size_t i = 0; i < weights_.size(); ++i) {
    SmallVector<Value*> places = {&graph_.values[weights_[i]].contents};
    for (Value& state : states_[i]) places.push_back(&state);
    Values held;
    for (Value* place : places) held.push_back(gradients[i].is_sparse() ? * place = unshared(*place, device) : *place);
    held = update.apply(std::exchange(gradients[i], {}), held, device);
    for (size_t k = 0; k < places.size(); ++k) replacements.emplace_back(places[k], held[k]);
  }
  for (const auto& [place, next] : replacements)
    next.is_sparse() ? sparse::write_entries(ArrayMath(device), next.sparse(), place->dense()) : void(*place = next);
  for (size_t i = 0; i < statistics_.size(); ++i) graph_.values[statistics_[i]].contents = statistics[i];
  ++configuration_.progress.iterations;
}

double Trainer::step(const NamedValues& feeds) {
  const std::scoped_lock lock(mutex_);
  const ThreadLimit limit(options().threads);
  auto [changes, loss] = evaluate(changing_values(), feeds, configuration_.progress.iterations);
  advance(std::move(changes));
  return loss;
}

NDArray Trainer::state() const {
  const std::scoped_lock lock(mutex_);
  const ThreadLimit limit(options().threads);
  const Values changing = changing_values();
  return pack(changing, std::vector(changing.size(), 1.0), packed_dtype(changing));
}

NDArray Trainer::share(const NDArray& state, const NamedValues& feeds, const BatchPart& part) const {
  require(part.fraction > 0 && part.fraction <= 1, "fraction: expected above 0 and up to 1, got {}", part.fraction);
  require(part.draw >= 0, "draw: expected 0 or more, got {}", part.draw);
  const ThreadLimit limit(options().threads);
  const Values own = [&] {
    const std::scoped_lock lock(mutex_);
    return changing_values();
  }();
  check_vector("state", state, packed_dtype(own), packed_size(own));
  auto [changes, loss] = evaluate(unpack(state, own, step_.device()), feeds, part.draw);
  for (Value& change : changes) change = as_dense(ArrayMath(step_.device()), change);

  std::vector factors(changes.size() + 1, part.is_summed ? 1 : part.fraction);
  std::fill_n(factors.begin() + std::ssize(weights_), statistics_.size(), part.fraction);
  changes.emplace_back(
      generated("fill", {{"shape", Shape()}, {"value", loss}, {"dtype", DType::Float64}}, Device::cpu()));
  return pack(changes, factors, state.dtype());
}

double Trainer::apply(const NDArray& summed_shares) {
  const std::scoped_lock lock(mutex_);
  const ThreadLimit limit(options().threads);
  const Values own = changing_values();
  check_vector("shares", summed_shares, packed_dtype(own), packed_size(own) + 1);
  const double loss = scalars_of(summed_shares[packed_size(own)]).front().to_double();
  advance(unpack(summed_shares, own, step_.device()));
  return loss;
}

void Trainer::end_epoch() {
  const std::scoped_lock lock(mutex_);
  ++configuration_.progress.epochs;
}

NDArray Trainer::shuffle(int64_t count) const {
  const std::scoped_lock lock(mutex_);
  const OwnDraws draws(configuration_.seed, kFirstShuffle + configuration_.progress.epochs);
  return generated("random_permutation", {{"count", count}}, Device::cpu());
}

NamedValues Trainer::variables() const {
  const std::scoped_lock lock(mutex_);
  NamedValues trainables;
  for (const ValueInfo& value : graph_.values) {
    if (value.role != ValueInfo::Role::Trainable) continue;
    trainables.emplace_back(value.name,
                            copy_of(value.contents.dense(), value.contents.dense().dtype(), step_.device()));
  }
  return trainables;
}

std::string Trainer::configuration() const {
  const std::scoped_lock lock(mutex_);
  return configuration_.to_json();
}

Graph Trainer::snapshot() const {
  const std::scoped_lock lock(mutex_);
  Graph graph = graph_;
  graph.training_configuration = configuration_.to_json();
  for (ValueInfo& value : graph.values) {
    if (value.contents.is_dense() && value.contents.home().is_cuda())
      value.contents = on_device(value.contents.dense(), Device::cpu());
  }
  for (size_t i = 0; i < weights_.size(); ++i) {
    UpdaterState& state = graph.updater_states.emplace_back(UpdaterState{graph.values[weights_[i]].name, {}});
    for (size_t k = 0; k < states_[i].size(); ++k)
      state.arrays.emplace_back(configuration_.updater.state_keys[k], on_device(states_[i][k].dense(), Device::cpu()));
  }
  return graph;
}

}  // namespace ndg::core
