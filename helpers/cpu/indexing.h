#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

void take(const Take& problem);
void put(const Put& problem);
void rank(const Ranking& problem);
void scan(const Scan& problem);
void search(const Search& problem);

}  // namespace ndg::core::helpers::cpu
