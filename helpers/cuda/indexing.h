#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

void take(Device device, const Take& problem);
void mix(Device device, const Take& problem, int64_t taps, const std::byte* weights);
void put(Device device, const Put& problem);
// Integer keys that are not negative may be known to need fewer bits.
void rank(Device device, const Ranking& problem, int64_t key_bits = 64);
void scan(Device device, const Scan& problem);
void search(Device device, const Search& problem);

}  // namespace ndg::core::helpers::cuda
