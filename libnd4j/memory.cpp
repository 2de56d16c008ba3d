#include "libnd4j/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/error.h"
#include "libnd4j/pool.h"

namespace ndg::core {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kSmallestPooledHostBlock = 64 << 10;  // Below this, malloc reuses memory well.
constexpr size_t kHugePage = 2 << 20;
constexpr size_t kLargestHostCache = size_t{1} << 30;
constexpr size_t kLargestDeviceCache = size_t{8} << 30;

thread_local int64_t allocations = 0;

void* map_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  if (bytes >= 2 * kHugePage) madvise(pages, bytes, MADV_HUGEPAGE);
  return pages;
}

// Pools are never destroyed, since a host's other threads may drop arrays while the process exits.
Pool& host_pool() {
  static auto* const pool = [] {
    const auto physical_bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    return new Pool({.allocate = map_pages, .free = munmap}, std::min(physical_bytes / 16, kLargestHostCache));
  }();
  return *pool;
}

Pool& device_pool(Device device) {
  static const auto pools = [] {
    std::array<Pool*, Device::kMaxCards> all{};
    for (int card = 0; card < Device::kMaxCards; ++card) {
      const Device owner = Device::cuda(card);
      all.at(card) = new Pool({.allocate = [owner](size_t bytes) { return cuda_driver(owner).allocate(bytes); },
                               .free = [owner](void* block, size_t) { cuda_driver(owner).free(block); }},
                              kLargestDeviceCache);
    }
    return all;
  }();
  return *pools[device.card()];
}

Pool* pool_for(Device device, size_t bytes) {
  if (device.is_cuda()) return &device_pool(device);
  return bytes >= kSmallestPooledHostBlock ? &host_pool() : nullptr;
}

}  // namespace

Memory::Memory(Device device, size_t bytes) {
  bytes = (std::max<size_t>(bytes, 1) + kAlignment - 1) / kAlignment * kAlignment;
  ++allocations;
  Pool* pool = pool_for(device, bytes);
  void* block = pool != nullptr ? pool->allocate(bytes) : std::aligned_alloc(kAlignment, bytes);
  if (block == nullptr) fail(Status::OutOfMemory, "out of memory: cannot allocate {} bytes on {}", bytes, device);
  block_ = {static_cast<std::byte*>(block), Release{.device = device, .bytes = bytes}};
}

void Memory::Release::operator()(std::byte* block) const noexcept {
  if (Pool* pool = pool_for(device, bytes)) {
    pool->release(block, bytes);
  } else {
    std::free(block);
  }
}

void trim_host_memory() { host_pool().trim(); }

int64_t blocks_allocated() { return allocations; }

std::byte* thread_workspace(WorkspaceUse use, size_t bytes) {
  thread_local std::array<std::pair<Memory, size_t>, 2> workspaces;
  auto& [memory, size] = workspaces.at(static_cast<size_t>(use));
  if (bytes > size) {
    memory = Memory(Device::cpu(), bytes);
    // Every thread outgrows the same sizes, so nothing would take the old block.
    if (std::exchange(size, bytes) >= kSmallestPooledHostBlock) trim_host_memory();
  }
  return memory.data();
}

}  // namespace ndg::core
