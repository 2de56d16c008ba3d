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

struct ResidentList {
  std::recursive_mutex mutex;  // The mutex is recursive, since an evicted object may own other residents.
  std::vector<Resident*> residents;
  Policy policy = Policy::LeastRecent;
  std::atomic<int64_t> evictions = 0;
};

// The lists are never destroyed, since a host's other threads may drop arrays while the process exits.
ResidentList& residents_of(Device device) {
  static auto* const lists = new std::array<ResidentList, Device::kMaxGpus + 1>;
  return (*lists)[device.index() + 1];
}

std::atomic<int64_t> uses_so_far = 0;

}  // namespace

void Resident::enter(Device device) {
  ResidentList& list = residents_of(device);
  const std::scoped_lock lock(list.mutex);
  if (is_listed_) return;
  device_ = device;
  index_ = list.residents.size();
  list.residents.push_back(this);
  is_listed_ = true;
}

void Resident::leave() {
  if (!is_listed_) return;
  ResidentList& list = residents_of(device_);
  const std::scoped_lock lock(list.mutex);
  if (!is_listed_) return;
  list.residents.back()->index_ = index_;
  list.residents[index_] = list.residents.back();
  list.residents.pop_back();
  is_listed_ = false;
}

void Resident::count_use() {
  uses_.fetch_add(1, std::memory_order_relaxed);
  last_use_.store(uses_so_far.fetch_add(1, std::memory_order_relaxed), std::memory_order_relaxed);
}

bool Resident::evict_one(Device device) {
  ResidentList& list = residents_of(device);
  const std::scoped_lock lock(list.mutex);
  std::vector<std::tuple<Kind, int64_t, int64_t, Resident*>> queue;
  queue.reserve(list.residents.size());
  for (Resident* each : list.residents) {
    const std::array<int64_t, 3> scores = {0, each->uses_, each->evictions_};
    queue.emplace_back(each->kind_, scores.at(static_cast<size_t>(list.policy)), each->last_use_, each);
  }
  for (std::ranges::make_heap(queue, std::greater()); !queue.empty(); queue.pop_back()) {
    std::ranges::pop_heap(queue, std::greater());
    Resident& victim = *std::get<Resident*>(queue.back());
    if (!victim.evict_()) continue;
    if (victim.kind_ == Kind::Spare) return true;
    ++victim.evictions_;
    ++list.evictions;
    victim.leave();
    return true;
  }
  return false;
}

void Resident::evict_spares(Device device) {
  ResidentList& list = residents_of(device);
  const std::scoped_lock lock(list.mutex);
  for (const Resident* each : list.residents) {
    if (each->kind_ == Kind::Spare) each->evict_();
  }
}

void set_eviction_policy(Device device, std::string_view name) {
  const auto* const found = std::ranges::find(kPolicyNames, name);
  require(found != kPolicyNames.end(), "policy: expected lru, lfu or fewest_evictions, got {:?}", name);
  ResidentList& list = residents_of(device);
  const std::scoped_lock lock(list.mutex);
  list.policy = static_cast<Policy>(found - kPolicyNames.begin());
}

int64_t evictions_from(Device device) { return residents_of(device).evictions; }

}  // namespace ndg::core
