#pragma once

#include "helpers/trees.h"

namespace ndg::core::helpers::cpu {

void run_forest(const Forest& forest);

}  // namespace ndg::core::helpers::cpu
