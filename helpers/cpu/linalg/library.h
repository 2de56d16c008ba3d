// Loading OpenBLAS, and giving it threads and memory. It exits or spins when it cannot get them for itself.
#pragma once

#include <cstdint>
#include <mutex>
#include <shared_mutex>

#include "helpers/cpu/linalg/routines.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::lapack {

// Loads the module on first use.
const Module& module();

// The memory for the work on a batch of matrices of so many elements each. Where the process's memory is limited, it
// is mapped beforehand for as many threads as fit, and callers take turns with it.
class Room {
 public:
  Room(int64_t elements, int64_t batch, bool needs_team);

  int threads() const { return threads_; }

 private:
  std::shared_lock<std::shared_mutex> shared_;
  std::unique_lock<std::shared_mutex> alone_;
  int threads_;
};

// A lease of threads that OpenBLAS sees, in the calls of this thread.
class Threads {
 public:
  explicit Threads(int64_t wanted);
  ~Threads();
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

 private:
  int hosts_count_;
  ThreadLease lease_;
  std::unique_lock<std::mutex> team_;
};

}  // namespace ndg::core::helpers::lapack
