#include "libnd4j/array/sharing.h"

#include <list>
#include <mutex>

#include "libnd4j/cuda_driver.h"

namespace ndg::core {
namespace {

struct Borrowed {
  Borrowed(CudaDriver& gpu, std::shared_ptr<void> lender) : driver(gpu), owner(std::move(lender)) {}
  ~Borrowed() { driver.order_before_all(); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  CudaDriver& driver;
  std::shared_ptr<void> owner;
};

// No streams can be ordered during the capture of a CUDA graph, so a block that comes back then waits here until the
// next block does.
struct Quarantine {
  std::mutex mutex;
  std::list<Memory> blocks;
};

Quarantine& quarantine_of(Device device) {
  static auto* const all = new std::array<Quarantine, Device::kMaxGpus>;
  return all->at(device.index());
}

struct Lent {
  explicit Lent(Device device) : driver(cuda_driver(device)), quarantine(quarantine_of(device)) {}
  ~Lent() {
    const auto move_all = [&](std::list<Memory>& from, std::list<Memory>& to) {
      const std::scoped_lock lock(quarantine.mutex);
      to.splice(to.end(), from);
    };
    move_all(quarantine.blocks, blocks);
    if (!driver.order_after_all()) move_all(blocks, quarantine.blocks);
  }
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;

  CudaDriver& driver;
  Quarantine& quarantine;
  std::list<Memory> blocks;  // A list can be handed on without allocating.
};

}  // namespace

std::shared_ptr<void> borrowed_on(Device device, std::shared_ptr<void> owner) {
  return std::make_shared<Borrowed>(cuda_driver(device), std::move(owner));
}

std::shared_ptr<void> lent_on(Device device, Memory&& memory) {
  auto lent = std::make_shared<Lent>(device);
  lent->blocks.push_back(std::move(memory));
  return lent;
}

}  // namespace ndg::core
