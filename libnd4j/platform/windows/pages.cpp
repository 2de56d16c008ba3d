#include "libnd4j/platform/pages.h"

#include "libnd4j/platform/windows/win32.h"

namespace ndg::core {

size_t page_bytes() {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  return system.dwPageSize;
}

void* map_pages(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void* grow_pages(void* /*pages*/, size_t /*bytes*/, size_t /*new_bytes*/) { return nullptr; }

void unmap_pages(void* pages, size_t /*bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }

// Unlocking pages that are not locked takes them out of the working set.
void release_pages(void* pages, size_t bytes) {
  VirtualAlloc(pages, bytes, MEM_RESET, PAGE_READWRITE);
  VirtualUnlock(pages, bytes);
}

// Windows gives huge pages only to a process with a privilege for them.
void prefer_huge_pages(void* /*block*/, size_t /*bytes*/) {}

size_t physical_memory_bytes() {
  MEMORYSTATUSEX memory{};
  memory.dwLength = sizeof memory;
  GlobalMemoryStatusEx(&memory);
  return memory.ullTotalPhys;
}

void trim_heap() { HeapCompact(GetProcessHeap(), 0); }

}  // namespace ndg::core
