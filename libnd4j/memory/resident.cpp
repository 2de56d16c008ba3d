#include "libnd4j/memory/resident.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <tuple>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/memory/memory_use.h"

namespace ndg::core {
namespace {

enum class Policy : uint8_t { LeastRecent, LeastFrequent, FewestEvictions };
constexpr std::array<std::string_view, 3> kPolicyNames = {"lru", "lfu", "fewest_evictions"};

struct Roll {
  std::recursive_mutex mutex;  // What is evicted may own other residents.
  std::vector<Resident*> residents;
  Policy policy = Policy::LeastRecent;
  std::atomic<int64_t> evictions = 0;
};

// They are never destroyed, since a host's other threads may drop arrays while the process exits.
Roll& roll_of(Device device) {
  static auto* const rolls = new std::array<Roll, Device::kMaxGpus + 1>;
  return (*rolls)[device.index() + 1];
}

std::atomic<int64_t> uses_so_far = 0;

}  // namespace

void Resident::enter(Device device) {
  Roll& roll = roll_of(device);
  const std::scoped_lock lock(roll.mutex);
  if (is_listed_) return;
  device_ = device;
  place_ = roll.residents.size();
  roll.residents.push_back(this);
  is_listed_ = true;
}

void Resident::leave() {
  if (!is_listed_) return;
  Roll& roll = roll_of(device_);
  const std::scoped_lock lock(roll.mutex);
  if (!is_listed_) return;
  roll.residents.back()->place_ = place_;
  roll.residents[place_] = roll.residents.back();
  roll.residents.pop_back();
  is_listed_ = false;
}

void Resident::count_use() {
  uses_.fetch_add(1, std::memory_order_relaxed);
  last_use_.store(uses_so_far.fetch_add(1, std::memory_order_relaxed), std::memory_order_relaxed);
}

bool Resident::evict_one(Device device) {
  Roll& roll = roll_of(device);
  const std::scoped_lock lock(roll.mutex);
  std::vector<std::tuple<Kind, int64_t, int64_t, Resident*>> queue;
  queue.reserve(roll.residents.size());
  for (Resident* each : roll.residents) {
    const std::array<int64_t, 3> scores = {0, each->uses_, each->evictions_};
    queue.emplace_back(each->kind_, scores.at(static_cast<size_t>(roll.policy)), each->last_use_, each);
  }
  for (std::ranges::make_heap(queue, std::greater()); !queue.empty(); queue.pop_back()) {
    std::ranges::pop_heap(queue, std::greater());
    Resident& victim = *std::get<Resident*>(queue.back());
    if (!victim.evict_()) continue;
    if (victim.kind_ == Kind::Spare) return true;
    ++victim.evictions_;
    ++roll.evictions;
    victim.leave();
    return true;
  }
  return false;
}

void Resident::evict_spares(Device device) {
  Roll& roll = roll_of(device);
  const std::scoped_lock lock(roll.mutex);
  for (const Resident* each : roll.residents) {
    if (each->kind_ == Kind::Spare) each->evict_();
  }
}

void set_eviction_policy(Device device, std::string_view name) {
  const auto* const found = std::ranges::find(kPolicyNames, name);
  require(found != kPolicyNames.end(), "policy: expected lru, lfu or fewest_evictions, got {:?}", name);
  Roll& roll = roll_of(device);
  const std::scoped_lock lock(roll.mutex);
  roll.policy = static_cast<Policy>(found - kPolicyNames.begin());
}

int64_t evictions_from(Device device) { return roll_of(device).evictions; }

}  // namespace ndg::core
