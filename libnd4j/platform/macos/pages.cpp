#include "libnd4j/platform/pages.h"

#include <malloc/malloc.h>
#include <sys/mman.h>

namespace ndg::core {

void* grow_pages(void* /*pages*/, size_t /*bytes*/, size_t /*new_bytes*/) { return nullptr; }

void release_pages(void* pages, size_t bytes) { madvise(pages, bytes, MADV_FREE); }

void prefer_huge_pages(void* /*block*/, size_t /*bytes*/) {}

void trim_heap() { malloc_zone_pressure_relief(nullptr, 0); }

}  // namespace ndg::core
