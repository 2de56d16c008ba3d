#include "libnd4j/memory/memory.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <new>
#include <utility>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/error.h"
#include "libnd4j/memory/caches.h"
#include "libnd4j/memory/memory_use.h"
#include "libnd4j/memory/pool.h"
#include "libnd4j/memory/resident.h"
#include "libnd4j/platform/pages.h"
#include "libnd4j/stream_scope.h"

namespace ndg::core {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kMinPooledHostBlock = 64 << 10;  // Below this, malloc reuses memory well.
constexpr size_t kMaxHostCache = size_t{1} << 30;
constexpr size_t kMaxDeviceCache = size_t{8} << 30;

thread_local int64_t allocations = 0;

struct Workspaces {
  std::array<std::pair<Memory, size_t>, 2> by_use;
};

// Pools are never destroyed, since a host's other threads may drop arrays while the process exits.
Pool& host_pool() {
  static auto* const pool = new Pool({.allocate = map_pages, .free = unmap_pages, .grow = grow_pages},
                                     std::min(physical_memory_bytes() / 16, kMaxHostCache));
  return *pool;
}

Pool& device_pool(Device device) {
  static const auto pools = [] {
    std::array<Pool*, Device::kMaxGpus> all{};
    for (int gpu = 0; gpu < Device::kMaxGpus; ++gpu) {
      const Device owner = Device::cuda(gpu);
      all.at(gpu) = new Pool({.allocate = [owner](size_t bytes) { return cuda_driver(owner).allocate(bytes); },
                              .free = [owner](void* block, size_t) { cuda_driver(owner).free(block); }},
                             kMaxDeviceCache);
    }
    return all;
  }();
  return *pools[device.index()];
}

Pool& pool_of(Device device) { return device.is_cuda() ? device_pool(device) : host_pool(); }

bool is_pooled(Device device, size_t bytes) { return device.is_cuda() || bytes >= kMinPooledHostBlock; }

struct Account {
  std::atomic<int64_t> cap;
  std::atomic<int64_t> live;
  std::atomic<int64_t> peak;
};

Account& account_of(Device device) {
  static std::array<Account, Device::kMaxGpus + 1> accounts;
  return accounts[device.index() + 1];
}

std::atomic<int64_t> epoch = 0;

// Returns null if there is no room. The bytes are counted before they are taken, so that threads cannot pass the cap
// together.
void* try_to_allocate(Device device, size_t bytes, uint64_t stream) {
  Account& account = account_of(device);
  const auto wanted = static_cast<int64_t>(bytes);
  const int64_t cap = account.cap;
  const int64_t live = account.live += wanted;
  void* block = nullptr;
  try {
    if (cap == 0 || live <= cap) {
      block = is_pooled(device, bytes) ? pool_of(device).allocate(bytes, cap > 0 ? cap - live : SIZE_MAX, stream)
                                       : operator new(bytes, std::align_val_t{kAlignment}, std::nothrow);
    }
  } catch (...) {
    account.live -= wanted;
    throw;
  }
  if (block == nullptr) account.live -= wanted;
  for (int64_t peak = account.peak;
       block != nullptr && peak < live && !account.peak.compare_exchange_weak(peak, live);) {
  }
  return block;
}

void* allocate(Device device, size_t bytes, uint64_t stream) {
  const Account& account = account_of(device);
  const int64_t cap = account.cap;
  const bool could_fit = cap == 0 || std::cmp_less_equal(bytes, cap);
  do {
    if (void* block = try_to_allocate(device, bytes, stream)) return block;
  } while (could_fit && Resident::evict_one(device));
  // There may be nothing left to evict because other threads have just freed their arrays, which made room under the
  // cap.
  if (void* block = cap > 0 && could_fit ? try_to_allocate(device, bytes, stream) : nullptr) return block;
  const int64_t live = account.live;
  if (cap == 0 || std::cmp_less_equal(bytes, cap - live))
    fail(Status::OutOfMemory, "out of memory: cannot allocate {} bytes on {}", bytes, device);
  fail(Status::OutOfMemory, "out of memory: {} bytes more on {} would pass its cap of {}, as {} are in use", bytes,
       device, cap, live);
}

}  // namespace

Memory::Memory(Device device, size_t bytes) {
  bytes = (std::max<size_t>(bytes, 1) + kAlignment - 1) / kAlignment * kAlignment;
  ++allocations;
  const auto take = [&](uint64_t stream) {
    block_ = {static_cast<std::byte*>(allocate(device, bytes, stream)), Release{.device = device, .bytes = bytes}};
  };
  StreamScope* scope = device.is_cuda() ? StreamScope::current(device) : nullptr;
  if (scope == nullptr) {
    take(0);
    return;
  }
  const CallerStream& stream = scope->stream();
  if (stream.capture != 0) {
    if (*this = scope->reuse_block(bytes); block_ == nullptr) {
      // The graph may be launched on any stream, so the block's earlier work must have ended.
      const StreamScope on_main_stream(device);
      take(0);
      cuda_driver(device).synchronize();
    }
  } else if (Pool& pool = pool_of(device); !pool.has_unused(bytes, stream.id) && pool.has_unused(bytes, 0)) {
    // A block that outlasts its scope goes back to the main stream, so a loop of scopes finds its results' there.
    const StreamScope on_main_stream(device);
    take(0);
    cuda_driver(device).order_before(stream.handle);
  } else {
    take(stream.id);
  }
  scope->note_block(data());
}

void Memory::Release::operator()(std::byte* block) const noexcept {
  StreamScope* scope = device.is_cuda() ? StreamScope::current(device) : nullptr;
  if (scope != nullptr && !scope->forget_block(block)) scope = nullptr;
  if (scope != nullptr && scope->stream().capture != 0) {
    Memory kept;
    kept.block_ = {block, *this};
    return scope->keep_block(bytes, std::move(kept));
  }
  if (is_pooled(device, bytes)) {
    pool_of(device).release(block, bytes, scope != nullptr ? scope->stream().id : 0);
  } else {
    operator delete(block, std::align_val_t{kAlignment});
  }
  account_of(device).live -= static_cast<int64_t>(bytes);
}

MemoryUse memory_use(Device device) {
  const Account& account = account_of(device);
  return {account.cap, account.live, account.peak, static_cast<int64_t>(pool_of(device).cached_bytes())};
}

void set_memory_cap(Device device, int64_t bytes) {
  require(bytes >= 0, "cap: expected a count of bytes, or 0 for none, got {}", bytes);
  Account& account = account_of(device);
  while (bytes > 0 && account.live > bytes && Resident::evict_one(device)) continue;
  account.cap = bytes;
  ++epoch;
  if (bytes > 0) pool_of(device).trim();
  account.peak = account.live.load();
}

void trim_memory(Device device) {
  if (device.is_cuda()) StreamScope::release_ended_graphs();
  Trimmable::empty_all(device);
  if (!device.is_cuda()) empty_thread_caches();
  Resident::evict_spares(device);
  pool_of(device).trim();
  // Small arrays, traces and plans came from malloc, which keeps their pages until it is asked.
  if (!device.is_cuda()) trim_heap();
  ++epoch;
}

int64_t memory_epoch() { return epoch; }

void trim_host_memory() { host_pool().trim(); }

int64_t blocks_allocated() { return allocations; }

std::byte* thread_workspace(WorkspaceUse use, size_t bytes) {
  auto& [memory, size] = thread_cache<Workspaces>().by_use.at(static_cast<size_t>(use));
  if (bytes > size) {
    // A small one gets room to spare, since the rows of a session's masks are longer at each step.
    constexpr size_t kMinBytes = 64 << 10;
    bytes = std::max(bytes, kMinBytes);
    // The old block is freed first, so that the pool can enlarge it.
    size = 0;
    memory = {};
    memory = Memory(Device::cpu(), bytes);
    size = bytes;
  }
  return memory.data();
}

}  // namespace ndg::core
