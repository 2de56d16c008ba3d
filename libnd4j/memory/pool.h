#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>

namespace ndg::core {

// A Pool is a caching allocator. It keeps freed blocks for reuse, since a fresh host block costs a page fault for each
// page, and a fresh GPU block costs a wait.
class Pool {
 public:
  struct Source {
    std::function<void*(size_t)> allocate;  // This returns null if there is no room.
    std::function<void(void*, size_t)> free;
    // A source may have this, to enlarge a block from one size to another. It too returns null if there is no room.
    std::function<void*(void*, size_t, size_t)> grow{};
  };

  // Past `cache_limit` bytes of unused blocks, those unused for longest go back to the source.
  Pool(Source source, size_t cache_limit) : source_(std::move(source)), cache_limit_(cache_limit) {}
  ~Pool() { trim(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // The pool shrinks to `spare` unused bytes before it asks the source. Returns null if the source has no room, even
  // after a trim. A block that one stream has released goes to no other, since work on it may still be queued.
  void* allocate(size_t bytes, size_t spare = SIZE_MAX, uint64_t stream = 0);
  void release(void* memory, size_t bytes, uint64_t stream = 0) noexcept;
  bool has_unused(size_t bytes, uint64_t stream);
  // Gives every unused block back to the source.
  void trim();
  size_t cached_bytes();

 private:
  struct Block {
    void* memory;
    size_t bytes;
    uint64_t stream;
  };

  using Index = std::multimap<std::pair<uint64_t, size_t>, std::list<Block>::iterator>;  // By stream and size.

  Block take(Index::iterator entry);
  void shrink_to(size_t limit);

  Source source_;
  size_t cache_limit_;
  std::mutex mutex_;
  std::list<Block> oldest_first_;
  Index by_size_;
  size_t cached_bytes_ = 0;
};

}  // namespace ndg::core
