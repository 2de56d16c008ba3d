#pragma once

#include "helpers/trees.h"

namespace ndg::core::helpers::cuda {

void run_forest(Device device, const Forest& forest);

}  // namespace ndg::core::helpers::cuda
