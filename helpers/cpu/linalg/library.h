// This file loads OpenBLAS, and gives it threads and memory. OpenBLAS exits or spins when it cannot get them for
// itself. With OpenMP it runs on our team, and otherwise on threads of its own.
#pragma once

#include <cstdint>
#include <mutex>
#include <shared_mutex>

#include "helpers/cpu/linalg/routines.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::lapack {

// Loads the module on first use.
const Module& module();

// The builds with and without OpenMP each define module(), and share these. open_module() sets nothing up in OpenBLAS.
inline constexpr size_t kLibraryBytes = 64 << 20;
inline constexpr size_t kWorkspaceBytesPerElement = 8 * sizeof(double);
const Module& open_module();

// A Room reserves OpenBLAS for the work on a batch of matrices. Callers take turns if the process's memory is limited,
// or if they need threads that OpenBLAS has only one set of.
class Room {
 public:
  Room(int64_t elements, int64_t batch, bool needs_team);

  int threads() const { return threads_; }

 private:
  std::shared_lock<std::shared_mutex> shared_;
  std::unique_lock<std::shared_mutex> alone_;
  int threads_;
};

// Threads is a ThreadLease that OpenBLAS sees in this thread's calls.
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
