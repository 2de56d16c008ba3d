// What holds a device's memory, and can give it up when that runs short.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "libnd4j/device.h"

namespace ndg::core {

// Make it its owner's last member, so that no eviction meets a half-destroyed owner.
class Resident {
 public:
  enum class Kind : uint8_t {
    Spare,     // Memory with nothing in it. It goes first, and the owner stays listed.
    Contents,  // These go in the order of the device's policy.
  };

  // `evict` returns whether it gave anything up. It may be called on any thread that allocates, so it must not wait
  // for a lock under which the device's memory is allocated.
  Resident(Kind kind, std::function<bool()> evict) : kind_(kind), evict_(std::move(evict)) {}
  ~Resident() { leave(); }
  Resident(const Resident&) = delete;
  Resident& operator=(const Resident&) = delete;

  void enter(Device device);
  void leave();
  void count_use();

  // False if nothing more can go.
  static bool evict_one(Device device);
  static void evict_spares(Device device);

 private:
  const Kind kind_;
  std::atomic<bool> is_listed_ = false;
  Device device_;
  size_t index_ = 0;
  int64_t evictions_ = 0;
  std::atomic<int64_t> uses_ = 0;
  std::atomic<int64_t> last_use_ = 0;
  std::function<bool()> evict_;
};

}  // namespace ndg::core
