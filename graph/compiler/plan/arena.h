// The one block of memory in which a planned run keeps its values.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "graph/backends/cuda/cuda_graphs.h"
#include "libnd4j/index_checks.h"
#include "libnd4j/memory/lru_cache.h"
#include "libnd4j/memory/resident.h"

namespace ndg::core {

struct Lifetime {
  int64_t bytes;
  size_t first_step;
  size_t last_step;
  const Lifetime* may_overwrite = nullptr;  // One of the same size, if this one's first step is its last.
  int64_t offset = 0;
};

int64_t rounded_for_arena(int64_t bytes);

// Sets the offsets so that no two that are alive at once overlap, and returns the size of the whole. They come in the
// order of their first steps.
int64_t assign_offsets(std::span<Lifetime*> lifetimes);

// Each concurrent run borrows an arena, which grows to the largest plan that it has served. The idle ones are
// freed by a trim, and when memory runs short.
class ArenaPool {
 public:
  struct Arena {
    explicit Arena(Device device) : scratch(device), index_checks(device) {}

    ScratchArena scratch;
    IndexChecks index_checks;
    Memory memory;
    int64_t bytes = -1;
    LruCache<std::pair<uint64_t, Replay>, 16> replays;  // By the plan's number. They hold addresses in both blocks.
  };

  struct GiveBack {
    ArenaPool* pool;
    void operator()(Arena* arena) const noexcept;
  };
  using Loan = std::unique_ptr<Arena, GiveBack>;

  explicit ArenaPool(Device device) : device_(device) { resident_.enter(device); }

  Loan borrow(int64_t bytes);

 private:
  bool free_idle();

  Device device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Arena>> idle_;
  size_t made_ = 0;
  Resident resident_{Resident::Kind::Spare, [this] { return free_idle(); }};
};

}  // namespace ndg::core
