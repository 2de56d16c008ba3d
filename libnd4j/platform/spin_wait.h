#pragma once

#include <hwy/cache_control.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace ndg::core {

// Returns the word once it is no longer `old`. The thread sleeps after a while, since the one that it waits for may be
// waiting for a core.
inline uint32_t wait_for_change(const std::atomic<uint32_t>& word, uint32_t old) {
  constexpr auto kMaxSpin = std::chrono::microseconds(300);
  constexpr int kSpinsBetweenClocks = 64;
  for (const auto end = std::chrono::steady_clock::now() + kMaxSpin; std::chrono::steady_clock::now() < end;) {
    for (int i = 0; i < kSpinsBetweenClocks; ++i, hwy::Pause()) {
      if (const uint32_t now = word.load(std::memory_order_acquire); now != old) return now;
    }
  }
  word.wait(old);
  return word;
}

}  // namespace ndg::core
