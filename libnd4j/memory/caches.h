// Every cache registers itself here, so that a trim can empty them all.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "libnd4j/device.h"

namespace ndg::core {

// Make a Trimmable its owner's last member, so that no trim meets a half-destroyed owner.
class Trimmable {
 public:
  // A trim of `device` calls `empty`, and every trim does if no device is given. Other threads may be using the cache.
  Trimmable(std::optional<Device> device, std::function<void()> empty);
  ~Trimmable();
  Trimmable(const Trimmable&) = delete;
  Trimmable& operator=(const Trimmable&) = delete;

  static void empty_all(Device device);

 private:
  std::optional<Device> device_;
  std::function<void()> empty_;
  size_t index_;
};

// Points `slot` at the contents until this thread ends.
void add_thread_cache(void*& slot, std::shared_ptr<void> contents, void (*empty)(void*));

// Returns this thread's own object of a type. The object needs no lock, since a trim resets it only while the thread is
// outside the gate or pauses there.
template <typename Contents>
Contents& thread_cache() {
  thread_local void* own = nullptr;
  if (own == nullptr)
    add_thread_cache(own, std::make_shared<Contents>(), [](void* each) { *static_cast<Contents*>(each) = {}; });
  return *static_cast<Contents*>(own);
}

// Other threads keep their caches if any of them is in a long step.
void empty_thread_caches();

}  // namespace ndg::core
