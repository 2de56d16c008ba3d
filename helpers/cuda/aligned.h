#pragma once

#include <deque>
#include <vector>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers::cuda {

// Our kernels move 16 bytes at a time, while a caller's array may start anywhere and have any strides. This puts copies
// in the place of the views that do not suit.
class AlignedCopies {
 public:
  explicit AlignedCopies(Device device) : device_(device) {}

  // If only the address is wrong, the copy has the same strides, which must not be negative. Otherwise it is in C
  // order, and each row is padded to a multiple of 16 elements.
  void align_input(View& view, bool strides_suit = true);
  void align_result(View& view, bool strides_suit = true);
  // Call this after the kernel.
  void write_back() const;

 private:
  View stand_in_for(const View& view, bool strides_suit);

  Device device_;
  std::deque<Scratch> copies_;
  std::vector<std::pair<View, View>> results_;  // Each has what is written, and where that is wanted.
};

}  // namespace ndg::core::helpers::cuda
