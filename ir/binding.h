// Binds the arguments that a caller or a file gives to an op's inputs and attributes.
#pragma once

#include "ir/attributes.h"

namespace ndg::core {

struct OpDecl;

inline constexpr int kAbsent = -1;

struct AttributeInput {
  size_t attribute;
  int input;
};

// A binding depends only on the number of the given inputs, so a graph's nodes are bound as they are loaded.
struct Binding {
  Attributes attributes;
  SmallVector<int> operands;  // Each is the index of a given input, or kAbsent.
  SmallVector<AttributeInput, 2> attribute_inputs;
};

Binding bind_named(const OpDecl& op, size_t input_count, const NamedAttributes& named);

// Returns the operands of a call that gives this many inputs in their declared order.
SmallVector<int> operands_in_order(size_t count);
// Moves the operands that stand for attributes to `attribute_inputs`. An attribute that is given by name takes no
// input.
void separate_attribute_inputs(const OpDecl& op, const NamedAttributes& named, Binding& binding);

}  // namespace ndg::core
