#pragma once

#include "loops/cpu/engine.h"

namespace ndg::core::cpu {

// As a formula, argmax takes nine steps for each element. Where the rows are contiguous, one fold and a search that
// stops at the first match do the same. The result is empty for any other program or layout.
std::function<void(std::byte* const*)> prepare_row_search(const Program& program, const Launch& launch);

}  // namespace ndg::core::cpu
