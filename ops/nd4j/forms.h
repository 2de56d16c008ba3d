// Shorthands for giving an op its ND4J form after it has been declared.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

inline Nd4jPosition iarg(int index) { return {Nd4jPosition::List::IArgs, index}; }
inline Nd4jPosition targ(int index) { return {Nd4jPosition::List::TArgs, index}; }
inline Nd4jPosition barg(int index) { return {Nd4jPosition::List::BArgs, index}; }
inline Nd4jPosition darg(int index) { return {Nd4jPosition::List::DArgs, index}; }
inline Nd4jPosition iargs(int first = 0) { return {Nd4jPosition::List::IArgs, first, Nd4jPosition::kRest}; }

// The op is one that declare_with_scalar() made.
inline OpDecl& as_scalar_op(OpDecl& op, LegacyType type, int64_t number) {
  return op.legacy(type, number).position("scalar", targ(0));
}

// The op is one that declare_reduction() made.
inline OpDecl& as_reduction(OpDecl& op) { return op.position("axes", iargs()).position("keep_dims", barg(0), targ(0)); }

}  // namespace ndg::core
