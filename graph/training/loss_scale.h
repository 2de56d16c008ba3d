// Dynamic loss scaling. The losses are multiplied by a scale for the backward pass, so that small gradients do not
// round to 0 in float16. The scale seeks the highest power of two at which the large ones do not overflow.
#pragma once

#include <algorithm>
#include <cstdint>

namespace ndg::core {

struct LossScale {
  // A gradient that is not finite even at the lowest scale has some other cause.
  static constexpr double kLowest = 0x1p-16;
  static constexpr double kHighest = 0x1p32;

  bool can_fall() const { return value > kLowest; }

  void count_overflow() {
    value = std::max(value / 2, kLowest);
    steps = 0;
  }

  void count_good_step() {
    if (++steps < interval) return;
    value = std::min(value * 2, kHighest);
    steps = 0;
  }

  double value = 0x1p16;
  int64_t interval = 2000;  // The scale doubles after this many steps with no overflow.
  int64_t steps = 0;        // This counts those so far.
};

}  // namespace ndg::core
