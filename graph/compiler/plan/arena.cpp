#include "graph/compiler/plan/arena.h"

#include <algorithm>
#include <map>

#include "graph/backends/backend.h"

namespace ndg::core {
namespace {

constexpr int64_t kAlignment = 256;

class FreeList {
 public:
  // Takes the smallest gap that will do, or else the end.
  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool ends_in_gap = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_;
      const int64_t offset = ends_in_gap ? gaps_.extract(std::prev(gaps_.end())).key() : end_;
      end_ = checked_add(offset, bytes);
      return offset;
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (auto following = gaps_.extract(offset + bytes)) bytes += following.mapped();
    const auto next = gaps_.lower_bound(offset);
    if (next != gaps_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      std::prev(next)->second += bytes;
    } else {
      gaps_[offset] = bytes;
    }
  }

  int64_t end() const { return end_; }

 private:
  std::map<int64_t, int64_t> gaps_;  // This maps offsets to sizes.
  int64_t end_ = 0;
};

}  // namespace

int64_t rounded_for_arena(int64_t bytes) {
  return checked_multiply(std::max<int64_t>(ceil_divide(bytes, kAlignment), 1), kAlignment);
}

int64_t assign_offsets(std::span<Lifetime*> lifetimes) {
  FreeList free;
  std::multimap<size_t, const Lifetime*> by_last_step;
  for (Lifetime* lifetime : lifetimes) {
    for (; !by_last_step.empty() && by_last_step.begin()->first < lifetime->first_step;
         by_last_step.erase(by_last_step.begin()))
      free.give_back(by_last_step.begin()->second->offset, rounded_for_arena(by_last_step.begin()->second->bytes));
    const auto [first, last] = by_last_step.equal_range(lifetime->first_step);
    const auto old =
        std::find_if(first, last, [&](const auto& each) { return each.second == lifetime->may_overwrite; });
    lifetime->offset =
        old != last ? by_last_step.extract(old).mapped()->offset : free.take(rounded_for_arena(lifetime->bytes));
    by_last_step.emplace(lifetime->last_step, lifetime);
  }
  return free.end();
}

void Arena::reserve(int64_t bytes) {
  if (bytes_ >= bytes) return;
  bytes_ = -1;
  memory_ = {};
  memory_ = Memory(device_, bytes);
  on_growth();
  bytes_ = bytes;
}

void ArenaPool::GiveBack::operator()(Arena* arena) const noexcept {
  const std::scoped_lock lock(pool->mutex_);
  pool->idle_.emplace_back(arena);
}

bool ArenaPool::free_idle() {
  const std::scoped_lock lock(mutex_);
  const size_t count = idle_.size();
  made_ -= count;
  idle_.clear();
  return count > 0;
}

ArenaPool::Loan ArenaPool::borrow(int64_t bytes) {
  Loan arena(nullptr, {this});
  {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(++made_);  // Giving one back then cannot fail.
      idle_.push_back(backend_for(device_).make_arena(device_));
    }
    arena.reset(idle_.back().release());
    idle_.pop_back();
  }
  arena->reserve(bytes);
  arena->scratch.reset();
  return arena;
}

}  // namespace ndg::core
