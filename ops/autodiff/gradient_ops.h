// The ops that gradient graphs are made of. Users cannot call them, and they last as long as the process.
//
// A graph is differentiated before its dtypes are known. So a gradient that is not floating stands for none at all, and
// tracing drops whatever only such gradients reach.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

// Returns the op for the vector-Jacobian product. It takes the op's attributes, an input for each of `wanted`, and then
// the gradients of the op's outputs, which may be absent. It gives the gradient of each wanted input.
const OpDecl& gradient_of(const OpDecl& op, const std::vector<bool>& wanted, size_t outputs);

// Returns how many inputs of such an op are those of the forward call.
size_t forward_input_count(const OpDecl& gradient);

// This builder traces for a gradient. It keeps whole a composite that has a gradient rule, since expansion would lose
// the rule.
class RuleKeeper : public Builder {
  bool keeps_whole(const Call& call) const override { return call.op().gradient_rule != nullptr; }
};

// Returns the op whose `derivation` is this text.
const OpDecl& derive(const OpDecl& op, std::string_view derivation);

// Tells whether a traced node belongs to a backward pass.
bool is_from_gradient(const Node& node);

const Registry& gradient_helpers();
// This op adds any number of gradients.
inline const OpDecl& gradient_sum() { return gradient_helpers().at("sum of gradients"); }
// This op gives an array of a value's shape that holds each element's position in C order.
inline const OpDecl& own_positions() { return gradient_helpers().at("own places"); }
// This op takes a value, and then the positions and the gradients of some pieces of it, as in_pieces gives them.
inline const OpDecl& gradient_from_pieces() { return gradient_helpers().at("gradient from pieces"); }
// This op takes a value and its gradient, and gives zeros if the gradient is absent or none.
inline const OpDecl& gradient_or_zeros() { return gradient_helpers().at("gradient"); }
// This op takes a value and a caller's gradient for it, and gives ones if the gradient is absent.
inline const OpDecl& gradient_seed() { return gradient_helpers().at("upstream gradient"); }
// This op gives its first input, a random draw. Its other inputs are those of the op that drew, and a gradient that
// would reach them is an error.
inline const OpDecl& saved_draw() { return gradient_helpers().at("recorded draw"); }

// Returns whether the first of the op's samples has a gradient.
bool is_differentiable(const OpDecl& op);

}  // namespace ndg::core
