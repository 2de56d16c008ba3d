#include "loops/random_state.h"

#include <bit>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "libnd4j/platform/thread_hooks.h"
#include "libnd4j/stream_scope.h"

namespace ndg::core {
namespace {

std::mutex mutex;
std::optional<Draw> next_draw;
bool was_seeded = false;
thread_local std::optional<Draw> own_draw;

// Forked workers that were never seeded must not all repeat their parent's stream.
[[gnu::constructor]] void prepare_for_fork() {
  const auto reseed = [] {
    if (!was_seeded) next_draw.reset();
    mutex.unlock();
  };
  on_fork({.before = [] { mutex.lock(); }, .in_parent = [] { mutex.unlock(); }, .in_child = reseed});
}

void start_if_unseeded() {
  if (next_draw) return;
  std::random_device entropy;
  next_draw = first_draw(uint64_t{entropy()} << 32 | entropy(), Generator::Philox);
}

uint64_t advance_nd4j_node(uint64_t node, int64_t elements) {
  const auto low = static_cast<uint32_t>(node);
  const uint32_t mixed = low ^ static_cast<uint32_t>(node >> 32);
  const uint64_t stepped = uint64_t{std::rotl(mixed, 13)} << 32 | (std::rotl(low, 26) ^ mixed ^ mixed << 9);
  return stepped ^ static_cast<uint64_t>(elements) ^ 0xDEADBEEF;
}

Draw take_from(Draw& next, int64_t elements) {
  const Draw draw = next;
  next.counter = draw.generator == Generator::Nd4j ? advance_nd4j_node(draw.counter, elements) : draw.counter + 1;
  return draw;
}

}  // namespace

Draw first_draw(uint64_t seed, Generator generator) {
  return {generator, seed, generator == Generator::Nd4j ? seed ^ 0xFFFFFFFFDEADBEEF : 0};
}

void set_seed(uint64_t seed, Generator generator) {
  if (own_draw) return void(own_draw = first_draw(seed, generator));
  const std::scoped_lock lock(mutex);
  next_draw = first_draw(seed, generator);
  was_seeded = true;
}

OwnDraws::OwnDraws(const Draw& first) : outer_(std::exchange(own_draw, first)) {}

Draw OwnDraws::next() { return own_draw.value(); }

OwnDraws::~OwnDraws() { own_draw = outer_; }

Generator current_generator() {
  if (own_draw) return own_draw->generator;
  const std::scoped_lock lock(mutex);
  return next_draw ? next_draw->generator : Generator::Philox;
}

uint64_t current_seed() {
  if (own_draw) return own_draw->seed;
  const std::scoped_lock lock(mutex);
  start_if_unseeded();
  return next_draw->seed;
}

Draw take_draw(int64_t elements) {
  StreamScope::refuse_capture("a random draw");
  if (own_draw) return take_from(*own_draw, elements);
  const std::scoped_lock lock(mutex);
  start_if_unseeded();
  return take_from(*next_draw, elements);
}

}  // namespace ndg::core
