#pragma once

#include <functional>

#include "loops/loops.h"

namespace ndg::core::cpu {

// Cuts a program that draws no random numbers into tiles, for the launch's shapes and strides. The returned function
// takes the addresses of the inputs, and then of the outputs.
std::function<void(std::byte* const* arrays)> prepare(const Program& program, const Launch& launch);

// No result depends on the number of threads.
void run(const Program& program, const Launch& launch);

}  // namespace ndg::core::cpu
