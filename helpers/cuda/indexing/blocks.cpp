#include "helpers/cuda/indexing/blocks.h"

#include <fmt/format.h>

#include "helpers/cuda/launch.h"

namespace ndg::core::helpers::cuda {

void copy_blocks(Device device, std::span<const BlockCopy> copies) {
  constexpr size_t kFew = 4;
  constexpr size_t kMany = 64;
  constexpr int64_t kBytesPerBlock = 16 << 10;
  for (size_t first = 0; first < copies.size(); first += kMany) {
    const size_t capacity = copies.size() <= kFew ? kFew : kMany;
    Words words;
    int64_t blocks = 0;
    for (size_t i = first; i < first + capacity; ++i) {
      const auto [from, to, bytes] = i < copies.size() ? copies[i] : BlockCopy{};
      append(words, std::array<const std::byte*, 2>{from, to});
      append(words, std::array{bytes, blocks});
      blocks += ceil_divide(bytes, kBytesPerBlock);
    }
    if (blocks > 0)
      launch_words(device, sources::blocks, fmt::format("CopyBlocks<{}, {}>", capacity, kBytesPerBlock), {blocks},
                   words);
  }
}

}  // namespace ndg::core::helpers::cuda
