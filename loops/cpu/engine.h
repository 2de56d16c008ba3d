#pragma once

#include <functional>

#include "loops/loops.h"

namespace ndg::core::cpu {

// Cuts a program that draws no random numbers into tiles, for the launch's shapes and strides. The result is given the
// first elements of the inputs, and then of the outputs.
std::function<void(std::byte* const* arrays)> prepare(const Program& program, const Launch& launch);

// No result depends on the number of threads.
void run(const Program& program, const Launch& launch);

// Highway's name for the one that the kernels use here.
const char* instruction_set();

}  // namespace ndg::core::cpu
