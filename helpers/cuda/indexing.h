#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

void take(Device device, const Take& problem);
void put(Device device, const Put& problem);
void rank(Device device, const Ranking& problem);
void scan(Device device, const Scan& problem);
void search(Device device, const Search& problem);

}  // namespace ndg::core::helpers::cuda
