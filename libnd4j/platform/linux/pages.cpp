#include "libnd4j/platform/pages.h"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdint>

namespace ndg::core {

void* grow_pages(void* pages, size_t bytes, size_t new_bytes) {
  void* grown = mremap(pages, bytes, new_bytes, MREMAP_MAYMOVE);
  if (grown == MAP_FAILED) return nullptr;
  prefer_huge_pages(grown, new_bytes);
  return grown;
}

void release_pages(void* pages, size_t bytes) { madvise(pages, bytes, MADV_DONTNEED); }

void prefer_huge_pages(void* block, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % page_bytes();
  if (bytes >= 2 * kHugePage) madvise(static_cast<char*>(block) + skipped, bytes - skipped, MADV_HUGEPAGE);
}

void trim_heap() { malloc_trim(0); }

}  // namespace ndg::core
