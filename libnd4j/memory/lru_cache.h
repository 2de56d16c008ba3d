#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

#include "libnd4j/turn.h"

namespace ndg::core {

// A small, thread-safe cache that forgets what was used longest ago.
template <typename Item, size_t Capacity>
class LruCache {
 public:
  LruCache() = default;
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // The first item that suits, or else null.
  template <typename Suits>
  std::shared_ptr<Item> find(const Suits& suits) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(items_, [&](const std::shared_ptr<Item>& item) { return suits(*item); });
    if (found == items_.end()) return nullptr;
    items_.splice(items_.begin(), items_, found);
    return items_.front();
  }

  // The same, or else a new one. Threads that would make one under the same key wait for each other, so that it is made
  // only once. No other thread waits.
  template <typename Suits, typename Make>
  std::shared_ptr<Item> find_or_make(const Suits& suits, const Make& make, size_t key = 0) {
    if (std::shared_ptr<Item> found = find(suits)) return found;
    const Turn turn(this, key);
    if (std::shared_ptr<Item> found = find(suits)) return found;
    return add(make());
  }

  void clear(const Item* spared = nullptr) {
    Items dropped;
    const std::scoped_lock lock(mutex_);
    dropped.swap(items_);
    const auto kept = std::ranges::find(dropped, spared, [](const std::shared_ptr<Item>& item) { return item.get(); });
    if (kept != dropped.end()) items_.splice(items_.begin(), dropped, kept);
  }

 private:
  // What leaves the cache is moved to another such list, and destroyed once the lock is free.
  using Items = std::list<std::shared_ptr<Item>>;

  std::shared_ptr<Item> add(std::shared_ptr<Item> item) {
    Items dropped;
    const std::scoped_lock lock(mutex_);
    items_.push_front(item);
    if (items_.size() > capacity_) dropped.splice(dropped.end(), items_, std::prev(items_.end()));
    return item;
  }

  size_t capacity_ = Capacity;
  std::mutex mutex_;
  Items items_;
};

}  // namespace ndg::core
