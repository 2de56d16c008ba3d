#pragma once

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "libnd4j/small_vector.h"
#include "libnd4j/turn.h"

namespace ndg::core {

// This stands in for the mutex of a cache that only one thread uses.
struct NoMutex {
  void lock() {}
  void unlock() {}
};

// A bounded cache that evicts the least recently used item. One key may have several items, such as the traces of one
// call under different guards, and a predicate then picks among them. Items are made and destroyed outside the lock.
template <typename Key, typename Item, typename Mutex = std::mutex>
class LruCache {
 public:
  // The capacity bounds the sum of the items' costs. `max_per_key` bounds how many items a search may try.
  explicit LruCache(size_t capacity, size_t max_per_key = SIZE_MAX) : capacity_(capacity), max_per_key_(max_per_key) {}

  // Returns the key's most recently used item that suits, or null.
  template <typename Suits>
  std::shared_ptr<Item> find(const Key& key, const Suits& suits) {
    const std::scoped_lock lock(mutex_);
    const auto group = groups_.find(key);
    if (group == groups_.end()) return nullptr;
    Group& members = group->second;
    const auto found = std::ranges::find_if(members, [&](const Position& entry) { return suits(*entry->item); });
    if (found == members.end()) return nullptr;
    std::rotate(members.begin(), found, found + 1);
    entries_.splice(entries_.begin(), entries_, members.front());
    return entries_.front().item;
  }
  std::shared_ptr<Item> find(const Key& key) { return find(key, is_any); }

  // Returns the key's items, the most recently used first. This does not count as a use.
  std::vector<std::shared_ptr<Item>> items_of(const Key& key) {
    std::vector<std::shared_ptr<Item>> items;
    const std::scoped_lock lock(mutex_);
    if (const auto group = groups_.find(key); group != groups_.end()) {
      for (const Position& entry : group->second) items.push_back(entry->item);
    }
    return items;
  }

  // The newest item always stays, even if it costs more than the capacity. `evicted` receives the items that make room.
  std::shared_ptr<Item> add(Key key, std::shared_ptr<Item> item, size_t cost = 1,
                            std::vector<std::shared_ptr<Item>>* evicted = nullptr) {
    Entries outside = {{nullptr, item, cost}};
    const std::scoped_lock lock(mutex_);
    auto& [stored_key, members] = *groups_.try_emplace(std::move(key)).first;
    members.insert(members.begin(), outside.begin());
    outside.front().key = &stored_key;
    entries_.splice(entries_.begin(), outside);
    total_cost_ += cost;
    if (members.size() > max_per_key_) evict(members.back(), outside);
    while (total_cost_ > capacity_ && entries_.size() > 1) evict(std::prev(entries_.end()), outside);
    if (evicted != nullptr) std::ranges::transform(outside, std::back_inserter(*evicted), &Entry::item);
    return item;
  }

  // Threads that miss on one key take turns, so that an item is made only once. No other thread waits for them.
  // `cost` is called after `make`.
  template <typename Suits, typename Make, typename Cost = size_t()>
  std::shared_ptr<Item> find_or_make(const Key& key, const Suits& suits, const Make& make, const Cost& cost = one) {
    if (std::shared_ptr<Item> found = find(key, suits)) return found;
    const Turn turn(this, boost::hash<Key>()(key));
    if (std::shared_ptr<Item> found = find(key, suits)) return found;
    std::shared_ptr<Item> made = make();
    return add(key, std::move(made), cost());
  }
  template <typename Make>
  std::shared_ptr<Item> find_or_make(const Key& key, const Make& make) {
    return find_or_make(key, is_any, make);
  }

  void clear(const Item* spared = nullptr) {
    Entries outside;
    const std::scoped_lock lock(mutex_);
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      if (const Position current = entry++; current->item.get() != spared) evict(current, outside);
    }
  }

 private:
  struct Entry {
    const Key* key;
    std::shared_ptr<Item> item;
    size_t cost;
  };
  using Entries = std::list<Entry>;
  using Position = typename Entries::iterator;
  using Group = SmallVector<Position, 1>;

  static bool is_any(const Item& /*item*/) { return true; }
  static size_t one() { return 1; }

  // The entry moves to a list of the caller's, which is destroyed once the lock is free.
  void evict(Position entry, Entries& outside) {
    const auto group = groups_.find(*entry->key);
    group->second.erase(std::ranges::find(group->second, entry));
    if (group->second.empty()) groups_.erase(group);
    total_cost_ -= entry->cost;
    outside.splice(outside.end(), entries_, entry);
  }

  size_t capacity_;
  size_t max_per_key_;
  size_t total_cost_ = 0;
  Mutex mutex_;
  Entries entries_;  // The most recently used comes first, here and in each group.
  std::unordered_map<Key, Group, boost::hash<Key>> groups_;
};

}  // namespace ndg::core
