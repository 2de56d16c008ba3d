// An arena is the one block of memory in which a planned run keeps its values.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "libnd4j/array/view.h"
#include "libnd4j/memory/resident.h"

namespace ndg::core {

struct Lifetime {
  int64_t bytes;
  size_t first_step;
  size_t last_step;
  const Lifetime* may_overwrite = nullptr;  // It has the same size, and counts if this one's first step is its last.
  int64_t offset = 0;
};

int64_t rounded_for_arena(int64_t bytes);

// Sets the offsets by best fit, so that no two that are alive at once overlap, and returns the size of the whole. They
// come in the order of their first steps.
int64_t assign_offsets(std::span<Lifetime*> lifetimes);

// A back end derives its own, with whatever else must stay with the block's addresses.
class Arena {
 public:
  explicit Arena(Device device) : scratch(device), device_(device) {}
  virtual ~Arena() = default;

  std::byte* data() const { return memory_.data(); }
  void reserve(int64_t bytes);

  ScratchArena scratch;

 private:
  // This is called when a larger block has replaced the old one, before anything touches its pages.
  virtual void on_growth() = 0;

  Device device_;
  Memory memory_;
  int64_t bytes_ = -1;
};

// Each concurrent run borrows an arena, which grows to the largest plan that it has served. The idle ones are
// freed by a trim, and when memory runs short.
class ArenaPool {
 public:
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
