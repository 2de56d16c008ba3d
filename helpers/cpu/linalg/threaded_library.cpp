// Without OpenMP, OpenBLAS has a pool of its own, and one thread count for all its callers. That count is 1, except
// while a caller has the library to itself.
#include <algorithm>
#include <semaphore>
#include <thread>

#include "helpers/cpu/linalg/library.h"
#include "libnd4j/error.h"
#include "libnd4j/platform/system_limits.h"

namespace ndg::core::helpers::lapack {
namespace {

constexpr size_t kStackBytes = 8 << 20;
constexpr size_t kBufferBytes = 33 << 20;
constexpr int kMaxPoolThreads = 64;
// OpenBLAS has a table of buffers, with about this many to spare beside its pool's, and complains when that is full.
constexpr int kMaxCallers = 24;

std::shared_mutex library_mutex;
thread_local bool may_use_pool = false;
std::counting_semaphore<kMaxCallers> free_buffers(kMaxCallers);

// OpenBLAS starts a thread for each CPU as it loads.
const Module& load() {
  const int workers = std::clamp<int>(std::thread::hardware_concurrency(), 1, kMaxPoolThreads) - 1;
  require_room(kLibraryBytes + workers * (kStackBytes + kBufferBytes), "LAPACK");
  if (count_startable_threads(workers, kStackBytes) < workers)
    fail(Status::OutOfMemory, "LAPACK needs {} threads, which the process's limits do not leave", workers);
  const Module& loaded = open_module();
  loaded.controls.set_threads(1);
  return loaded;
}

}  // namespace

const Module& module() {
  static const Module& loaded = load();
  return loaded;
}

// Threads share out a batch that has a matrix for each. A smaller batch is done in turn, on OpenBLAS's threads.
Room::Room(int64_t elements, int64_t batch, bool needs_team) : threads_(std::min(ThreadLimit::current(), kMaxCallers)) {
  module();
  const bool is_limited = is_memory_limited();
  may_use_pool = needs_team && batch < threads_;
  if (is_limited || may_use_pool) {
    alone_ = std::unique_lock(library_mutex);
  } else {
    shared_ = std::shared_lock(library_mutex);
  }
  if (!is_limited) return;
  threads_ = 1;
  require_room(kBufferBytes + elements * kWorkspaceBytesPerElement, "LAPACK");
}

Threads::Threads(int64_t wanted) : hosts_count_(1), lease_(may_use_pool ? wanted : 1) {
  free_buffers.acquire();
  if (lease_.count() > 1) module().controls.set_threads(lease_.count());
}

// NOLINTNEXTLINE(bugprone-exception-escape): the module is loaded by now.
Threads::~Threads() {
  if (lease_.count() > 1) module().controls.set_threads(hosts_count_);
  free_buffers.release();
}

}  // namespace ndg::core::helpers::lapack
