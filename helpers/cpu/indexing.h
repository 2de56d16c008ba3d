#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

void take(const Take& problem);
void scan(const Scan& problem);
void search(const Search& problem);

}  // namespace ndg::core::helpers::cpu
