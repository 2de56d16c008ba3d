#pragma once

#include <array>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers::cuda {

// The attention kernels count queries and keys in 32 bits.
inline constexpr int64_t kMaxKeys = 1 << 30;

// Says which keys of a KV cache the queries of a step see, as the op cached_attention does.
struct CacheLengths {
  const int64_t* lengths = nullptr;  // Each row of the batch has one, on the device.
  int64_t room = 0;                  // A length is clamped to 1 and to this.
  int64_t time = 0;                  // The step has this many queries in each row.
  bool is_causal = false;
  int64_t window = 0;  // It counts a query's own key, and is at most the room.

  // These are the fields of the kernels' struct of this name.
  std::array<int64_t, 5> fields() const {
    return {reinterpret_cast<intptr_t>(lengths), room, time, int64_t{is_causal}, window};
  }
};

}  // namespace ndg::core::helpers::cuda
