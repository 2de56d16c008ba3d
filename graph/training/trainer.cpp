// A trainer's steps are here. trainer_state.cpp sets it up from a graph, and gives the graph back.
#include "graph/training/trainer.h"

#include <algorithm>
#include <cmath>

#include "graph/training/arrays.h"
#include "graph/training/finite.h"
#include "graph/training/packing.h"
#include "graph/training/update.h"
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

Values Trainer::evaluate(const Values& changing, const NamedValues& feeds, int64_t draw) const {
  Values inputs = step_.bind_inputs(feeds);
  refuse_empty_batch(step_.graph(), inputs);
  std::ranges::copy(changing, inputs.end() - std::ssize(changing));
  const OwnDraws draws(configuration_.seed, draw * kDrawsInStep);
  return step_.compute(inputs, step_.graph().outputs);
}

std::vector<Values> Trainer::propose(const Values& gradients) const {
  const Update update = [&] {
    const std::unique_lock lock = lock_state();
    return Update(configuration_);
  }();
  Values limited = clipped(gradients, configuration_.clipping, step_.device());
  std::vector<Values> next;
  for (size_t i = 0; i < weights_.size(); ++i) {
    const ValueInfo& weight = graph_.values[weights_[i]];
    Values held = states_[i];
    held.insert(held.begin(), weight.contents);
    const int64_t steps = configuration_.weight_steps.at(weight.name);
    next.push_back(update.apply(std::exchange(limited[i], {}), held, steps, step_.device()));
  }
  return next;
}

// One quick look at all the results nearly always settles it. Only otherwise is the cause sought.
void Trainer::check_finite(const Values& gradients, const std::vector<Values>& next, const Values& statistics) const {
  const Device device = step_.device();
  Values results = statistics;
  for (const Values& each : next) results.push_back(each.front());
  // Clipping makes an infinite element finite.
  if (configuration_.clipping.value) results.insert(results.end(), gradients.begin(), gradients.end());
  if (are_finite(results, device)) return;

  const auto expect = [&](bool holds, std::string_view what, ValueId id) {
    require(holds, "step {}: {} '{}' is not finite, so nothing has changed", configuration_.progress.iterations + 1,
            what, graph_.values[id].name);
  };
  const auto expect_next = [&](const Value& value, ValueId id) {
    expect(stays_finite(graph_.values[id].contents.dense(), value, device), "the next value of", id);
  };
  for (size_t i = 0; i < weights_.size(); ++i)
    expect(are_finite({gradients[i]}, device), "the gradient of", weights_[i]);
  for (size_t i = 0; i < weights_.size(); ++i) {
    expect(are_finite({next[i].begin() + 1, next[i].end()}, device), "the updater's next state for", weights_[i]);
    expect_next(next[i].front(), weights_[i]);
  }
  for (size_t i = 0; i < statistics_.size(); ++i) expect_next(statistics[i], statistics_[i]);
}

// Only the writing of blocks can fail, so that comes first, and can be undone.
void Trainer::commit(const std::vector<Values>& next, const Values& statistics, double loss, int64_t examples) {
  const Unpaused unpaused;
  const std::unique_lock lock = lock_state();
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
  for (size_t i = 0; i < statistics_.size(); ++i) graph_.values[statistics_[i]].contents = statistics[i];
  for (const ValueId id : weights_) ++configuration_.weight_steps.at(graph_.values[id].name);
  ++configuration_.progress.iterations;
  if (std::optional<EpochProgress>& epoch = configuration_.epoch)
    epoch = {epoch->size, epoch->steps + 1, std::min(epoch->examples + examples, epoch->size), epoch->loss + loss};
}

// The updates are queued before the loss is read, so a GPU is not left idle in between.
double Trainer::advance(Values results, int64_t examples) {
  const Values losses = split_off(results, weights_.size() + statistics_.size());
  const Values statistics = split_off(results, weights_.size());
  const std::vector<Values> next = propose(results);
  const double loss = total_of(losses);
  require(std::isfinite(loss), "step {}: the loss is {}, which is not finite, so nothing has changed",
          configuration_.progress.iterations + 1, loss);
  check_finite(results, next, statistics);
  commit(next, statistics, loss, examples);
  return loss;
}

double Trainer::step(const NamedValues& feeds) {
  const Stepping stepping(this);
  const ThreadLimit limit(options().threads);
  // The old weights are let go before the update, which writes in place only what nothing else holds.
  Values results = evaluate(changing_values(), feeds, configuration_.progress.iterations);
  return advance(std::move(results), count_examples(feeds));
}

NDArray Trainer::state() const {
  const ThreadLimit limit(options().threads);
  const Values changing = changing_values();
  return pack(changing, std::vector(changing.size(), 1.0), packed_dtype(changing));
}

NDArray Trainer::share(const NDArray& state, const NamedValues& feeds, const BatchPart& part) const {
  require(part.fraction > 0 && part.fraction <= 1, "fraction: expected above 0 and up to 1, got {}", part.fraction);
  require(part.draw >= 0, "draw: expected 0 or more, got {}", part.draw);
  const ThreadLimit limit(options().threads);
  const Values own = changing_values();
  check_vector("state", state, packed_dtype(own), packed_size(own));
  Values changes = evaluate(unpack(state, own, step_.device()), feeds, part.draw);
  const double loss = total_of(split_off(changes, own.size()));
  for (Value& change : changes) change = as_dense(ArrayMath(step_.device()), change);

  std::vector factors(changes.size() + 1, part.is_summed ? 1 : part.fraction);
  std::fill_n(factors.begin() + std::ssize(weights_), statistics_.size(), part.fraction);
  changes.emplace_back(generated(declaration_of(ops::fill),
                                 {{"shape", Shape()}, {"value", loss}, {"dtype", DType::Float64}}, Device::cpu()));
  return pack(changes, factors, state.dtype());
}

double Trainer::apply(const NDArray& summed_shares) {
  const Stepping stepping(this);
  const ThreadLimit limit(options().threads);
  const Values own = changing_values();
  check_vector("shares", summed_shares, packed_dtype(own), packed_size(own) + 1);
  Values results = unpack(summed_shares, own, step_.device());
  results.emplace_back(summed_shares[packed_size(own)]);
  return advance(std::move(results), 0);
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
  const OwnDraws draws(configuration_.seed, kFirstShuffle + epochs);
  NDArray order = generated(Registry::get().at("random_permutation"), {{"count", count}}, Device::cpu());
  const std::unique_lock lock = lock_state();
  if (!configuration_.epoch || configuration_.epoch->size != count) configuration_.epoch = EpochProgress{count};
  return order;
}

}  // namespace ndg::core
