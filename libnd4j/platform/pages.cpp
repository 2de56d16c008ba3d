#include "libnd4j/platform/pages.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace ndg::core {
namespace {

void* with_huge_pages(void* pages, size_t bytes) {
  if (pages == MAP_FAILED) return nullptr;
  prefer_huge_pages(pages, bytes);
  return pages;
}

}  // namespace

void* map_pages(size_t bytes) {
  return with_huge_pages(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);
}

void* grow_pages(void* pages, size_t bytes, size_t new_bytes) {
  return with_huge_pages(mremap(pages, bytes, new_bytes, MREMAP_MAYMOVE), new_bytes);
}

void unmap_pages(void* pages, size_t bytes) { munmap(pages, bytes); }

void prefer_huge_pages(void* block, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  if (bytes >= 2 * kHugePage) madvise(static_cast<char*>(block) + skipped, bytes - skipped, MADV_HUGEPAGE);
}

size_t physical_memory_bytes() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); }

void trim_heap() { malloc_trim(0); }

}  // namespace ndg::core
