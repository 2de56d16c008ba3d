// The portable files of this folder are built on these calls, which each system defines. No other folder uses them.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "libnd4j/platform/cpu.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::os {

// This is UTF-16 on Windows, and bytes elsewhere.
using Text = std::filesystem::path::string_type;

Text from_utf8(std::string_view text);
std::string to_utf8(const Text& text);

// Returns the name under which the system's calls take a path, however long it is.
std::filesystem::path name_of(const Path& path);

// Others may still rename, replace or delete the file, and child processes do not inherit it. On failure this returns
// null and sets errno.
std::FILE* open_for_reading(const Path& path);

// Returns the number of CPUs that the affinity mask allows.
int processor_count();

// Starts a thread that is never joined. Returns false if the system refuses it.
bool start_thread(void* (*run)(void*), void* context, size_t stack_bytes);

// On x86-64, CPUID tells the rest.
bool request_amx();
DotProducts arm_dot_products();

}  // namespace ndg::core::os
