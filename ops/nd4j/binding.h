// What ND4J takes from the very arrays of an eager call, which a declaration's positions cannot say.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// For a call by position. Some ops tell their inputs apart by shape, or take a dtype from one that gives a number.
void follow_nd4j_arrays(const OpDecl& op, Binding& binding, const Values& given);

// A product with a beta adds to what its outputs hold, so those become inputs too.
void read_outputs_as_addends(const OpDecl& op, Binding& binding, Values& given, const Values& outputs);

}  // namespace ndg::core
