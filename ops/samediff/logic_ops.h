// SameDiff's files write control flow with these ops. They have no bodies and never run, since the reader turns them
// into If and While nodes.
#pragma once

#include "ops/registry.h"

namespace ndg::core::samediff {

// ND4J has no form for the last two: the slices of a sequence, and a stack of each step's values.
enum class Logic : uint8_t { Switch, Merge, Enter, Exit, NextIteration, LoopCondition, EnterSlices, ExitStack };

// The ops that enter a frame, and ExitStack, have the frame's name as the attribute "frame".
const Registry& logic_ops();
inline const OpDecl& op_of(Logic logic) { return logic_ops().all()[static_cast<size_t>(logic)]; }

}  // namespace ndg::core::samediff
