// A Resident holds some of a device's memory, and can be evicted when the memory runs short.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "libnd4j/device.h"

namespace ndg::core {

// Make a Resident its owner's last member, so that no eviction meets a half-destroyed owner.
class Resident {
 public:
  enum class Kind : uint8_t {
    Spare,     // Spare memory holds nothing. It is evicted first, and its owner stays listed.
    Contents,  // Contents are evicted in the order of the device's policy.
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

  // Returns false if nothing more can be evicted.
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
