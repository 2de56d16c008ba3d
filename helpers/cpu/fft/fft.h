#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

void fft(const Fft& problem);

}  // namespace ndg::core::helpers::cpu
