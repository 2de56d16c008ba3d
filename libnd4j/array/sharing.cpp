#include "libnd4j/array/sharing.h"

#include <list>
#include <mutex>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/stream_scope.h"

namespace ndg::core {
namespace {

uint64_t number_of_scope(Device device) {
  const StreamScope* scope = StreamScope::current(device);
  return scope != nullptr ? scope->number() : 0;
}

struct Borrowed {
  Borrowed(Device gpu, std::shared_ptr<void> lender)
      : device(gpu), driver(cuda_driver(gpu)), scope(number_of_scope(gpu)), owner(std::move(lender)) {}
  // Within one scope, only the caller's own stream has used the memory.
  ~Borrowed() {
    if (scope != 0 && scope == number_of_scope(device)) return;
    const StreamScope on_main_stream(device);
    driver.order_before_all();
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  Device device;
  CudaDriver& driver;
  uint64_t scope;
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
  explicit Lent(Device gpu) : device(gpu), driver(cuda_driver(gpu)), quarantine(quarantine_of(gpu)) {}
  ~Lent() {
    const auto move_all = [&](std::list<Memory>& from, std::list<Memory>& to) {
      const std::scoped_lock lock(quarantine.mutex);
      to.splice(to.end(), from);
    };
    move_all(quarantine.blocks, blocks);
    const bool is_in_capture = StreamScope::capturing(device) != nullptr;
    const StreamScope on_main_stream(device);
    if (is_in_capture || !driver.order_after_all()) move_all(blocks, quarantine.blocks);
    blocks.clear();
  }
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;

  Device device;
  CudaDriver& driver;
  Quarantine& quarantine;
  std::list<Memory> blocks;  // A list can be handed on without allocating.
};

}  // namespace

std::shared_ptr<void> borrowed_on(Device device, std::shared_ptr<void> owner) {
  return std::make_shared<Borrowed>(device, std::move(owner));
}

std::shared_ptr<void> lent_on(Device device, Memory&& memory) {
  auto lent = std::make_shared<Lent>(device);
  lent->blocks.push_back(std::move(memory));
  return lent;
}

}  // namespace ndg::core
