// A trainer's steps are here, and trainer_in_place.cpp has their quick form for a GPU. trainer_state.cpp sets a trainer
// up from a graph, and gives the graph back.
#include "graph/training/trainer.h"

#include <algorithm>
#include <cmath>

#include "graph/training/arrays.h"
#include "graph/training/finite.h"
#include "graph/training/packing.h"
#include "libnd4j/gate.h"
#include "libnd4j/threads.h"
#include "libnd4j/turn.h"
#include "loops/random_state.h"
#include "ops/registry.h"
#include "ops/sparse/support.h"

namespace ndg::core {
namespace {

// A step's draws are numbered from its iteration times this, and the shuffles come after all the steps.
constexpr uint64_t kDrawsInStep = uint64_t{1} << 24;
constexpr uint64_t kFirstShuffle = uint64_t{1} << 62;

// Returns the size of the first axis, of the first feed that has one.
int64_t count_examples(const NamedValues& feeds) {
  for (const auto& [name, feed] : feeds) {
    if ((feed.is_dense() || feed.is_sparse()) && !feed.shape().empty()) return feed.shape()[0];
  }
  return 0;
}

// An empty batch's loss may well be 0, and yet momentum and penalties would move the weights. One input may be empty
// beside others, as a list of boxes is for an image that has none.
void refuse_empty_batch(const Graph& graph, const Values& inputs) {
  const ValueInfo* empty = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueInfo& input = graph.values[graph.inputs[i]];
    if (!(inputs[i].is_dense() || inputs[i].is_sparse()) || inputs[i].shape().empty()) continue;
    if (input.shape && std::ranges::count(*input.shape, Dim(kAnySize)) == 0) continue;
    if (element_count(inputs[i].shape()) > 0) return;
    if (empty == nullptr) empty = &input;
  }
  if (empty != nullptr) fail(Status::InvalidArgument, "the batch has no examples: input '{}' is empty", empty->name);
}

double total_of(const Values& losses) {
  double total = 0;
  for (const Value& loss : losses) total += scalars_of(loss.dense()).front().to_double();
  return total;
}

// Takes the values from an index on out of a list.
Values split_off(Values& values, size_t first) {
  Values rest(values.begin() + static_cast<ptrdiff_t>(first), values.end());
  values.resize(first);
  return rest;
}

void check_vector(std::string_view name, const NDArray& vector, DType dtype, int64_t size) {
  require(vector.dtype() == dtype && vector.shape() == Shape{size}, "{}: expected {}[{}], got {}", name, dtype, size,
          type_of(vector));
}

// This lock is held for the whole of a step, in which signal handlers and users' ops run.
struct Stepping : Turn {
  explicit Stepping(const Trainer* trainer) : Turn(trainer) {
    require(is_outermost(), "a step cannot begin inside another step of the same trainer");
  }
};

}  // namespace

// Undoing may run out of memory too, and is then tried again, so nothing ever sees half a step.
std::unique_lock<std::mutex> Trainer::lock_state() const {
  const Unpaused unpaused;
  std::unique_lock lock(state_mutex_);
  for (; !undos_.empty(); undos_.pop_back())
    sparse::write_entries(ArrayMath(step_.device()), undos_.back().blocks.sparse(), undos_.back().target);
  return lock;
}

Values Trainer::changing_values() const {
  const std::unique_lock lock = lock_state();
  Values values;
  for (const ValueIds* ids : {&weights_, &statistics_}) {
    for (const ValueId id : *ids) values.push_back(graph_.values[id].contents);
  }
  return values;
}

Values Trainer::evaluate(const Values& changing, NamedValues feeds, int64_t draw, double scale,
                         const Values& offered) const {
  for (const auto& [input, schedule] : configuration_.scheduled_inputs) {
    const double value = schedule({draw, configuration_.progress.epochs});
    feeds.emplace_back(input, array_of_scalars({value}, DType::Float64, {}));
  }
  const std::shared_ptr<const Model> other = step_.overridden_by(feeds);
  const Model& model = other ? *other : step_;
  Values inputs = model.bind_inputs(feeds);
  refuse_empty_batch(model.graph(), inputs);
  auto end = inputs.begin() + std::ssize(step_.graph().inputs);
  if (configuration_.loss_scale) *--end = number_on(step_.device(), scale, DType::Float32);
  std::ranges::copy_backward(changing, end);
  const OwnDraws draws({.seed = configuration_.seed, .counter = draw * kDrawsInStep});
  return model.compute(inputs, model.graph().outputs, nullptr, offered);
}

std::vector<Update> Trainer::updates() const {
  std::vector<Update> all;
  all.reserve(configuration_.groups.size());
  while (all.size() < configuration_.groups.size()) all.emplace_back(configuration_, all.size());
  return all;
}

std::vector<Update> Trainer::next_updates() const {
  const std::unique_lock lock = lock_state();
  return updates();
}

std::vector<Values> Trainer::propose(Values gradients) const {
  const std::vector<Update> of_group = next_updates();
  std::vector<Values> next;
  for (size_t i = 0; i < weights_.size(); ++i) {
    const ValueInfo& weight = graph_.values[weights_[i]];
    Values held = states_[i];
    held.insert(held.begin(), weight.contents);
    const int64_t steps = configuration_.weight_steps.at(weight.name);
    next.push_back(of_group[groups_[i]].apply(std::exchange(gradients[i], {}), held, steps, step_.device()));
    if (const std::vector<Constraint>& constraints = configuration_.groups[groups_[i]].constraints;
        !constraints.empty())
      next[i].front() = constrained(next[i].front().dense(), constraints, step_.device());
  }
  return next;
}

// One quick look at all the results nearly always settles it. Only otherwise is the cause sought.
void Trainer::check_finite(const Values& gradients, const std::vector<Values>& next, const Values& statistics) const {
  const Device device = step_.device();
  Values results = statistics;
  for (const Values& each : next) results.push_back(each.front());
  // Clipping makes an infinite element finite.
  if (configuration_.clips_elements() || next.empty())
    results.insert(results.end(), gradients.begin(), gradients.end());
  if (are_finite(results, device)) return;

  const auto expect = [&](bool holds, std::string_view what, ValueId id) {
    require(holds, "step {}: {} '{}' is not finite, so nothing has changed", configuration_.progress.iterations + 1,
            what, graph_.values[id].name);
  };
  const auto expect_next = [&](const Value& value, ValueId id) {
    expect(stays_finite(graph_.values[id].contents.dense(), value, device), "the next value of", id);
  };
  for (size_t i = 0; i < gradients.size(); ++i)
    expect(are_finite({gradients[i]}, device), "the gradient of", weights_[i]);
  for (size_t i = 0; i < next.size(); ++i) {
    expect(are_finite({next[i].begin() + 1, next[i].end()}, device), "the updater's next state for", weights_[i]);
    expect_next(next[i].front(), weights_[i]);
  }
  for (size_t i = 0; i < statistics_.size(); ++i) expect_next(statistics[i], statistics_[i]);
}

// Only the writing of blocks can fail, so that comes first, and can be undone.
void Trainer::update_to(const std::vector<Values>& next) {
  const ArrayMath on(step_.device());
  const auto for_each_target = [&](const auto& change) {
    for (size_t i = 0; i < weights_.size(); ++i) {
      change(graph_.values[weights_[i]].contents, next[i].front());
      for (size_t k = 0; k < states_[i].size(); ++k) change(states_[i][k], next[i][k + 1]);
    }
  };
  for_each_target([&](Value& target, const Value& value) {
    if (!value.is_sparse()) return;
    target = unshared(target, on.device());
    const NDArray old = on.copy(sparse::whole_at_entries(on, target.dense(), value.sparse()), target.dtype());
    undos_.push_back({target.dense(), value.sparse().with_values(old)});
    sparse::write_entries(on, value.sparse(), target.dense());
  });
  undos_.clear();
  for_each_target([](Value& target, const Value& value) {
    if (value.is_dense()) target = value;
  });
}

void Trainer::commit(Outcome outcome, const Values& statistics, double loss, const Tally& tally) {
  using enum Outcome::Kind;
  const Unpaused unpaused;
  const std::unique_lock lock = lock_state();
  if (outcome.kind == UpdateInPlace) update_in_place(outcome.gradients, std::move(outcome.writes));
  if (outcome.kind == Replace) update_to(outcome.next);
  if (outcome.kind == Accumulate) {
    accumulated_ = std::move(outcome.gradients);
    ++configuration_.accumulation.done;
  } else if (outcome.kind != Overflow) {
    accumulated_.clear();
    configuration_.accumulation.done = 0;
    for (const ValueId id : weights_) ++configuration_.weight_steps.at(graph_.values[id].name);
  }
  if (std::optional<LossScale>& scale = configuration_.loss_scale)
    outcome.kind == Overflow ? scale->count_overflow() : scale->count_good_step();
  for (size_t i = 0; i < statistics_.size(); ++i) graph_.values[statistics_[i]].contents = statistics[i];
  ++configuration_.progress.iterations;
  if (std::optional<EpochProgress>& epoch = configuration_.epoch; epoch && tally.ends_batch) {
    epoch = {epoch->size, epoch->steps + 1, std::min(epoch->examples + tally.examples, epoch->size),
             epoch->loss + tally.earlier_loss + loss};
  }
}

Values Trainer::limited(Values gradients, Values& statistics) const {
  const Device device = step_.device();
  // Each name leads to a gradient, or to a statistic's next value and its present one.
  std::unordered_map<std::string_view, std::pair<Value*, const Value*>> places;
  for (size_t i = 0; !configuration_.normalizations.empty() && i < weights_.size() + statistics_.size(); ++i) {
    const bool is_weight = i < weights_.size();
    const ValueInfo& value = graph_.values[is_weight ? weights_[i] : statistics_[i - weights_.size()]];
    places[value.name] = {is_weight ? &gradients[i] : &statistics[i - weights_.size()],
                          is_weight ? nullptr : &value.contents};
  }
  const auto from_present = [&](const Value* present, const Value& value) {
    return present != nullptr ? Value(difference(present->dense(), value.dense(), device)) : value;
  };
  for (const GradientNormalization& normalization : configuration_.normalizations) {
    std::vector<std::pair<Value*, const Value*>> own;
    Values changes;
    for (const std::string& name : normalization.weights) {
      if (!places.contains(name)) continue;
      const auto [place, present] = own.emplace_back(places[name]);
      changes.push_back(from_present(present, *place));
    }
    if (!own.empty()) changes = normalized(std::move(changes), normalization, device);
    for (size_t i = 0; i < own.size(); ++i) *own[i].first = from_present(own[i].second, changes[i]);
  }
  return clipped(std::move(gradients), configuration_.clipping, device);
}

Trainer::Outcome Trainer::outcome_of(const Values& gradients, Values& statistics) const {
  using enum Outcome::Kind;
  const bool updates = configuration_.accumulation.ends_with_next_step();
  Values next_statistics = statistics;
  Values applied = updates ? limited(gradients, next_statistics) : gradients;
  Values others = next_statistics;
  if (configuration_.clips_elements()) others.insert(others.end(), gradients.begin(), gradients.end());
  if (std::optional<Batches> writes; updates && passes_in_place(applied, others, writes)) {
    statistics = std::move(next_statistics);
    return {.kind = UpdateInPlace, .gradients = std::move(applied), .writes = std::move(writes)};
  }
  const std::optional<LossScale>& scale = configuration_.loss_scale;
  if (scale && scale->can_fall() && !are_finite(gradients, step_.device())) return {.kind = Overflow};
  if (!updates) return {.kind = Accumulate, .gradients = gradients};
  statistics = std::move(next_statistics);
  return {.kind = Replace, .gradients = gradients, .next = propose(std::move(applied))};
}

// The loss is read last, so a GPU is not left idle in between.
double Trainer::advance(Values results, double scale, const Tally& tally) {
  const Values losses = split_off(results, weights_.size() + statistics_.size());
  Values statistics = split_off(results, weights_.size());
  if (const auto parts = static_cast<double>(configuration_.accumulation.steps); scale != 1 || parts > 1)
    results = added_up(std::move(results), 1 / (scale * parts), accumulated_, step_.device());
  Outcome outcome = outcome_of(results, statistics);
  const double loss = total_of(losses);
  require(std::isfinite(loss), "step {}: the loss is {}, which is not finite, so nothing has changed",
          configuration_.progress.iterations + 1, loss);
  if (outcome.kind != Outcome::Kind::UpdateInPlace) check_finite(outcome.gradients, outcome.next, statistics);
  commit(std::move(outcome), statistics, loss, tally);
  return loss;
}

double Trainer::loss_scale() const {
  const std::unique_lock lock = lock_state();
  return configuration_.loss_scale ? configuration_.loss_scale->value : 1;
}

double Trainer::step(const NamedValues& feeds) {
  const Stepping stepping(this);
  const ThreadLimit limit(options().threads);
  const std::optional<Truncation>& truncation = configuration_.truncation;
  std::vector<NamedValues> segments = truncation ? truncation->segments_of(feeds) : std::vector<NamedValues>(1, feeds);
  double loss = 0;
  Values carried;
  for (NamedValues& segment : segments) {
    const bool is_last = &segment == &segments.back();
    for (size_t i = 0; i < carried.size(); ++i) segment.emplace_back(truncation->state[i].first, carried[i]);
    const double scale = loss_scale();
    // The old weights are let go before the update, which writes in place only what nothing else holds.
    Values results =
        evaluate(changing_values(), std::move(segment), configuration_.progress.iterations, scale, reusable_results());
    carried = split_off(results, results.size() - carried_count());
    loss += advance(std::move(results), scale, {count_examples(feeds), loss, is_last});
  }
  return loss;
}

NDArray Trainer::state() const {
  const ThreadLimit limit(options().threads);
  Values changing = changing_values();
  if (configuration_.loss_scale) changing.emplace_back(number_on(Device::cpu(), loss_scale(), DType::Float32));
  return pack(changing, std::vector(changing.size(), 1.0), packed_dtype(changing));
}

// The gradients in a share are not scaled, so an overflow reaches the trainer that applies it as it is.
NDArray Trainer::share(const NDArray& state, const NamedValues& feeds, const BatchPart& part) const {
  require(part.fraction > 0 && part.fraction <= 1, "fraction: expected above 0 and up to 1, got {}", part.fraction);
  require(part.draw >= 0, "draw: expected 0 or more, got {}", part.draw);
  if (const std::optional<Truncation>& truncation = configuration_.truncation) {
    require(truncation->segments_of(feeds).size() == 1,
            "expected sequences of at most {} steps, since truncatedBptt makes several updates from longer ones",
            truncation->length);
  }
  const ThreadLimit limit(options().threads);
  const Values own = changing_values();
  const int64_t size = packed_size(own);
  const bool has_scale = configuration_.loss_scale && state.count() == size + 1;
  check_vector("state", state, packed_dtype(own), size + (has_scale ? 1 : 0));
  const double scale = has_scale ? scalars_of(state[size]).front().to_double() : 1;
  Values changes = evaluate(unpack(state, own, step_.device()), feeds, part.draw, scale);
  changes.resize(changes.size() - carried_count());
  const double loss = total_of(split_off(changes, own.size()));
  for (Value& change : changes) change = as_dense(ArrayMath(step_.device()), change);

  std::vector factors(changes.size() + 1, part.is_summed ? 1 : part.fraction);
  std::fill_n(factors.begin(), weights_.size(), factors.back() / scale);
  std::fill_n(factors.begin() + std::ssize(weights_), statistics_.size(), part.fraction);
  changes.emplace_back(number_on(Device::cpu(), loss, DType::Float64));
  return pack(changes, factors, state.dtype());
}

double Trainer::apply(const NDArray& summed_shares) {
  const Stepping stepping(this);
  const ThreadLimit limit(options().threads);
  Values results = changing_values();
  const int64_t size = packed_size(results);
  check_vector("shares", summed_shares, packed_dtype(results), size + 1);
  results = unpack(summed_shares, results, step_.device());
  results.emplace_back(summed_shares[size]);
  return advance(std::move(results), 1, {});
}

void Trainer::end_epoch() {
  const std::unique_lock lock = lock_state();
  ++configuration_.progress.epochs;
  configuration_.epoch.reset();
}

NDArray Trainer::shuffle(int64_t count) {
  const int64_t epochs = [&] {
    const std::unique_lock lock = lock_state();
    return configuration_.progress.epochs;
  }();
  const OwnDraws draws({.seed = configuration_.seed, .counter = kFirstShuffle + epochs});
  NDArray order = generated(Registry::get().at("random_permutation"), {{"count", count}}, Device::cpu());
  const std::unique_lock lock = lock_state();
  if (!configuration_.epoch || configuration_.epoch->size != count) configuration_.epoch = EpochProgress{count};
  return order;
}

}  // namespace ndg::core
