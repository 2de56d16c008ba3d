// Linux and macOS share the files of this folder, and each defines these calls in its own way.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <ctime>

namespace ndg::core::os {

struct AddressRange {
  uintptr_t low = 0;
  uintptr_t high = 0;
};

// The range is empty if the system does not know it.
AddressRange stack_of_this_thread();

// A thread counts against the system's limits for a moment after it has been joined.
int64_t this_thread_id();
bool is_still_counted(int64_t thread_id);

timespec modification_time(const struct stat& status);
void read_ahead(int file, int64_t offset, int64_t bytes);
// Copies the extended attributes and the access control list, and returns whether all of them were copied.
bool copy_extended_attributes(int from, int to);
// Makes room for a file to grow to a size, without changing it. On failure this returns false and sets errno.
bool reserve_space(int file, off_t size);

}  // namespace ndg::core::os
