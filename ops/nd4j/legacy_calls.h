// ND4J calls its legacy ops by family and number. Its files give the family of an op's Java class, in which a number
// may stand for one op with one input and for another with two. A call gives the family that runs the op.
#pragma once

#include "ops/nd4j/binding.h"

namespace ndg::core {

// Fails if no op has that number.
const OpDecl& legacy_op(LegacyId id);
// A scalar op's scalar is its second input, and the second barg of a reduction of pairs asks for all the pairs.
Binding bind_legacy(LegacyId id, size_t input_count, Nd4jArguments arguments);

}  // namespace ndg::core
