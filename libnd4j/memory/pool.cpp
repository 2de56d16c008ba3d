#include "libnd4j/memory/pool.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace ndg::core {
namespace {

// Each doubling has eight size classes, so that changing shapes share blocks and waste at most an eighth.
size_t size_class(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, 512);
  return (bytes + step - 1) / step * step;
}

}  // namespace

void* Pool::allocate(size_t bytes, size_t spare, uint64_t stream) {
  bytes = size_class(bytes);
  std::optional<Block> outgrown;
  {
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = by_size_.equal_range({stream, bytes});
    // The block that was freed last is the likeliest to be in a CPU cache.
    if (first != last) return take(std::prev(last)).memory;
    // An arena that is too small is freed just before its successor is asked for, which can keep its pages.
    if (source_.grow && !oldest_first_.empty() && oldest_first_.back().bytes < bytes)
      outgrown = take(std::prev(by_size_.upper_bound({oldest_first_.back().stream, oldest_first_.back().bytes})));
    shrink_to(spare);
  }
  if (outgrown) {
    if (void* memory = source_.grow(outgrown->memory, outgrown->bytes, bytes)) return memory;
    source_.free(outgrown->memory, outgrown->bytes);
  }
  if (void* memory = source_.allocate(bytes)) return memory;
  trim();
  return source_.allocate(bytes);
}

void Pool::release(void* memory, size_t bytes, uint64_t stream) noexcept {
  bytes = size_class(bytes);
  if (bytes <= cache_limit_) {
    try {
      // The list node is made aside, so that a failure to allocate leaves both indices as they were.
      std::list<Block> node{{.memory = memory, .bytes = bytes, .stream = stream}};
      const std::scoped_lock lock(mutex_);
      shrink_to(cache_limit_ - bytes);
      by_size_.emplace(std::pair(stream, bytes), node.begin());
      oldest_first_.splice(oldest_first_.end(), node);
      cached_bytes_ += bytes;
      return;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the block is freed instead of kept.
    }
  }
  source_.free(memory, bytes);
}

bool Pool::has_unused(size_t bytes, uint64_t stream) {
  const std::scoped_lock lock(mutex_);
  return by_size_.contains({stream, size_class(bytes)});
}

void Pool::trim() {
  const std::scoped_lock lock(mutex_);
  shrink_to(0);
}

size_t Pool::cached_bytes() {
  const std::scoped_lock lock(mutex_);
  return cached_bytes_;
}

Pool::Block Pool::take(Index::iterator entry) {
  const Block block = *entry->second;
  oldest_first_.erase(entry->second);
  by_size_.erase(entry);
  cached_bytes_ -= block.bytes;
  return block;
}

void Pool::shrink_to(size_t limit) {
  while (cached_bytes_ > limit) {
    // A multimap keeps equal keys in order of insertion, so the oldest block is the first of its size.
    const Block oldest = take(by_size_.lower_bound({oldest_first_.front().stream, oldest_first_.front().bytes}));
    source_.free(oldest.memory, oldest.bytes);
  }
}

}  // namespace ndg::core
