// These calls take host memory straight from the operating system, and give it back.
#pragma once

#include <cstddef>

namespace ndg::core {

size_t page_bytes();

// Returns null if the system has no room. A large mapping gets huge pages where the system has them.
void* map_pages(size_t bytes);
// Keeps the pages that are there, though perhaps at another address. Returns null, with nothing changed, if the system
// has no room or cannot move pages.
void* grow_pages(void* pages, size_t bytes, size_t new_bytes);
void unmap_pages(void* pages, size_t bytes);
// Lets the system take back whole pages from anywhere, which stay mapped and lose their contents.
void release_pages(void* pages, size_t bytes);

// Asks for huge pages in a large block from anywhere, which is then several times quicker to fill for the first time.
void prefer_huge_pages(void* block, size_t bytes);

size_t physical_memory_bytes();

// Makes malloc give its unused pages back to the system.
void trim_heap();

}  // namespace ndg::core
