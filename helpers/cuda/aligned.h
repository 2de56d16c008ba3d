#pragma once

#include <optional>

#include "helpers/cuda/launch.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {

// A caller's array may start anywhere. This is such a view if it starts on a vector's boundary, and otherwise a copy of
// it that does, with the same strides. Those must not be negative.
class AlignedView : public View {
 public:
  AlignedView(Device device, const View& given) : View(given), device_(device), given_(given) {
    if (lanes_for(dtype, data) > 1) return;
    data = copy_.emplace(device, dtype, Shape{extent_of(shape, strides).end}).data;
    copy(device, given, *this);
  }

  // Call this after writing to it.
  void write_back() const {
    if (copy_) copy(device_, *this, given_);
  }

 private:
  Device device_;
  View given_;
  std::optional<Scratch> copy_;
};

}  // namespace ndg::core::helpers::cuda
