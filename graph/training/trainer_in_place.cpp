// On a GPU the weights, their state and their gradients keep their addresses, which a CUDA graph then holds. A second
// copy of them would cost more than computing the update twice does: once to check it, and once to store it.
#include <algorithm>

#include "graph/backends/backend.h"
#include "graph/training/arrays.h"
#include "graph/training/finite.h"
#include "graph/training/trainer.h"

namespace ndg::core {
namespace {

int64_t holders_of(const Value& array) { return array.dense().buffer().use_count(); }

bool add_all(bool (Update::*add)(Batches&, const Update::Sets&) const, const std::vector<Update>& updates,
             Batches& batches, const std::vector<Update::Sets>& sets) {
  for (size_t group = 0; group < updates.size(); ++group) {
    if (!(updates[group].*add)(batches, sets[group])) return false;
  }
  return true;
}

}  // namespace

Values Trainer::reusable_results() {
  const Device device = step_.device();
  if (!options().optimize || !configuration_.sparse.empty() ||
      !backend_for(device).capabilities({device}).is_launch_bound)
    return {};
  const auto is_free = [](const Value& each) { return each.is_present() && holders_of(each) == 1; };
  const auto make = [&](size_t i) {
    if (i >= weights_.size() + statistics_.size()) return NDArray(DType::Float64, {}, device);
    const Value& like = graph_.values[i < weights_.size() ? weights_[i] : statistics_[i - weights_.size()]].contents;
    return NDArray(like.dtype(), like.shape(), device);
  };
  results_.resize(step_.graph().outputs.size() - carried_count());
  Values arrays;
  arrays.reserve(results_.size());
  for (auto& [first, second] : results_) {
    Value& array = is_free(first) || !first.is_present() ? first : second;
    if (!is_free(array)) array = make(arrays.size());
    arrays.push_back(array);
  }
  return arrays;
}

std::vector<Update::Sets> Trainer::sets_to_update(const Values& gradients) const {
  std::vector<Update::Sets> all(configuration_.groups.size());
  for (size_t i = 0; i < weights_.size(); ++i) {
    const ValueInfo& weight = graph_.values[weights_[i]];
    ArraySets& sets = all[groups_[i]][configuration_.weight_steps.at(weight.name)];
    sets.width = states_[i].size() + 2;
    sets.arrays.push_back(&weight.contents.dense());
    for (const Value& state : states_[i]) sets.arrays.push_back(&state.dense());
    sets.arrays.push_back(&gradients[i].dense());
  }
  return all;
}

bool Trainer::are_held_by(int64_t holders) const {
  const auto is_held = [&](const Value& array) { return holders_of(array) == holders; };
  return std::ranges::all_of(weights_, [&](ValueId id) { return is_held(graph_.values[id].contents); }) &&
         std::ranges::all_of(states_, [&](const Values& state) { return std::ranges::all_of(state, is_held); });
}

// The writes are made ready while the GPU checks.
bool Trainer::passes_in_place(const Values& gradients, const Values& others, std::optional<Batches>& writes) const {
  const Device device = step_.device();
  const auto is_single = [&](ValueId id) { return graph_.values[id].contents.dtype() == DType::Float32; };
  if (!Batches::suit(gradients, device) || !std::ranges::all_of(weights_, is_single)) return false;
  if (std::ranges::any_of(groups_, [&](size_t group) { return !configuration_.groups[group].constraints.empty(); }))
    return false;
  const std::vector<Update> of_group = next_updates();
  const std::vector<Update::Sets> sets = sets_to_update(gradients);
  Batches checks(device);
  if (!add_all(&Update::add_check, of_group, checks, sets) || !add_finite_check(checks, others, device)) return false;
  checks.launch();
  if (are_held_by(1) && !add_all(&Update::add_in_place, of_group, writes.emplace(device), sets)) return false;
  return checks.have_passed();
}

// Ready writes hold each array too. Anything else that does so by now is a reader, for which the trainer takes copies.
// All that can fail comes before the first launch.
void Trainer::update_in_place(const Values& gradients, std::optional<Batches> writes) {
  if (writes && are_held_by(2)) return writes->launch();
  const Device device = step_.device();
  Batches& fresh = writes.emplace(device);
  for (size_t i = 0; i < weights_.size(); ++i) {
    graph_.values[weights_[i]].contents = unshared(graph_.values[weights_[i]].contents, device);
    for (Value& state : states_[i]) state = unshared(state, device);
  }
  if (!add_all(&Update::add_in_place, updates(), fresh, sets_to_update(gradients)))
    fail(Status::OutOfMemory, "{} has no room for the update, so nothing has changed", device);
  fresh.launch();
}

}  // namespace ndg::core
