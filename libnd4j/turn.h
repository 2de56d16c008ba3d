#pragma once

#include <cstddef>

namespace ndg::core {

// A Turn is a lock for long work, which may pause or call the host's code. Threads take turns at each pair of a subject
// and a key. The lock is recursive, a thread waits for it outside the gate, and a forked child is free of the turns
// that its parent's other threads had.
class Turn {
 public:
  explicit Turn(const void* subject, size_t key = 0);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  // Returns false if this thread had the turn already.
  bool is_outermost() const { return is_outermost_; }

 private:
  const void* subject_;
  size_t key_;
  bool is_outermost_ = false;
};

}  // namespace ndg::core
