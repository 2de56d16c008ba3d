#pragma once

#include "formats/systemml/variables.h"

namespace ndg::core::systemml {

// Adds the node of an instruction whose opcode is in the dialect, and sets the variables of its results.
void add_operation(const Instruction& instruction, bool is_early, RegionBuilder& builder, Variables& variables);

}  // namespace ndg::core::systemml
