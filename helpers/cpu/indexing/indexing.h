#pragma once

#include <span>

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

// Fails unless each is from -length to length - 1.
void check_indices(std::span<const int64_t> indices, int64_t length);

void take(const Take& problem);
// Each slice of the output is a weighted sum of `taps` of those that take would give. The dtype is float32 or float64.
void interpolate(const Take& problem, int64_t taps, const std::byte* weights);
void put(const Put& problem);
void argsort(const Argsort& problem);
void scan(const Scan& problem);
void search(const Search& problem);

}  // namespace ndg::core::helpers::cpu
