#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

namespace ndg::core {

// A small, thread-safe cache that forgets what was used longest ago.
template <typename Item, size_t Capacity>
class Recent {
 public:
  // The first item that suits, or else null.
  template <typename Suits>
  std::shared_ptr<Item> find(const Suits& suits) {
    const std::scoped_lock lock(mutex_);
    return bring_to_front(suits) ? items_.front() : nullptr;
  }

  // The same, or else a new one. Threads wait for each other, so an item is made only once.
  template <typename Suits, typename Make>
  std::shared_ptr<Item> find_or_make(const Suits& suits, const Make& make) {
    const std::scoped_lock lock(mutex_);
    if (!bring_to_front(suits)) {
      items_.push_front(make());
      if (items_.size() > Capacity) items_.pop_back();
    }
    return items_.front();
  }

  void clear(const Item* spared = nullptr) {
    const std::scoped_lock lock(mutex_);
    items_.remove_if([&](const std::shared_ptr<Item>& item) { return item.get() != spared; });
  }

 private:
  template <typename Suits>
  bool bring_to_front(const Suits& suits) {
    const auto found = std::ranges::find_if(items_, [&](const std::shared_ptr<Item>& item) { return suits(*item); });
    if (found == items_.end()) return false;
    items_.splice(items_.begin(), items_, found);
    return true;
  }

  std::mutex mutex_;
  std::list<std::shared_ptr<Item>> items_;
};

}  // namespace ndg::core
