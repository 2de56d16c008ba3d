#include "libnd4j/platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

namespace ndg::core {

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

void* map_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  prefer_huge_pages(pages, bytes);
  return pages;
}

void unmap_pages(void* pages, size_t bytes) { munmap(pages, bytes); }

size_t physical_memory_bytes() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes(); }

}  // namespace ndg::core
