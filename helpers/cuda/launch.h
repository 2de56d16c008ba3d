// Launches the kernels of the .cuh files, which NVRTC JIT-compiles. Each is a struct of 64-bit fields with a run()
// method.
#pragma once

#include <algorithm>
#include <bit>
#include <ranges>
#include <string>

#include "helpers/cuda/architectures.h"
#include "helpers/cuda/kernel_sources.h"
#include "libnd4j/array/view.h"

namespace ndg::core::helpers::cuda {

struct Grid {
  static constexpr int64_t kBlock = 256;
  // A kernel that has no dynamic shared memory asks for this much, if it is to start early beside kernels that have.
  static constexpr int64_t kTokenSharedBytes = 16;

  // This suits a kernel that loops with EACH_ITEM.
  static Grid of_items(int64_t items);

  int64_t blocks;
  int64_t threads = kBlock;
  // These are as in LaunchGeometry. A GPU that cannot start a kernel early starts it in its turn.
  int64_t shared_bytes = 0;
  int64_t cluster = 1;
  bool starts_early = false;
};

using Words = SmallVector<uint64_t, 48>;

template <typename Field>
void append(Words& words, const Field& field) {
  if constexpr (std::ranges::range<Field>) {
    for (const auto& each : field) append(words, each);
  } else if constexpr (std::is_pointer_v<Field>) {
    words.push_back(reinterpret_cast<uintptr_t>(field));
  } else if constexpr (std::is_same_v<Field, float>) {
    words.push_back(std::bit_cast<uint32_t>(field));
  } else {
    words.push_back(static_cast<uint64_t>(field));
  }
}

// Returns the text of several files, each of which may use those before it.
template <const std::string_view&... Files>
std::string_view joined_sources() {
  static const auto* const text = new std::string((std::string(Files) + ...));
  return *text;
}

// See ParallelJit.
void precompile(Device device, std::string_view source, const std::string& type, int64_t threads = Grid::kBlock);
void launch_words(Device device, std::string_view source, const std::string& type, Grid grid, const Words& words);

template <typename... Fields>
void launch(Device device, std::string_view source, const std::string& type, Grid grid, const Fields&... fields) {
  Words words;
  (append(words, fields), ...);
  launch_words(device, source, type, grid, words);
}

// Returns how many elements a thread can move at once, if all these addresses and counts of bytes are to stay aligned.
template <typename... Addresses>
int64_t lanes_for(DType dtype, const Addresses&... addresses) {
  constexpr int64_t kVectorBytes = 16;
  Words words;
  (append(words, addresses), ...);
  const bool is_aligned = std::ranges::all_of(words, [](uint64_t word) { return word % kVectorBytes == 0; });
  return is_aligned ? kVectorBytes / size_of(dtype) : 1;
}

// Division is several times faster in 32 bits.
inline std::string_view index_type(int64_t count) { return count < int64_t{1} << 30 ? "U32" : "U64"; }

}  // namespace ndg::core::helpers::cuda
