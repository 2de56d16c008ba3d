// What the recurrent ops are written with.
#pragma once

#include "ops/compose.h"

namespace ndg::core {

inline Var sigmoid_of(const Var& x) { return invoke("sigmoid", {x}); }
inline Var tanh_of(const Var& x) { return invoke("tanh", {x}); }

// Returns one of the gates that are packed along the last axis.
inline Var gate_of(const Var& packed, int64_t number, const Dim& units) {
  return narrow(packed, -1, units * number, units);
}

// Returns gate kept + (1 - gate) fresh.
inline Var blend(const Var& gate, const Var& kept, const Var& fresh) { return fresh + gate * (kept - fresh); }

// A limit of 0 or less means no limit.
inline Var clipped(const Var& x, double limit) {
  return limit > 0 ? invoke("clipbyvalue", {x}, {{"low", -limit}, {"high", limit}}) : x;
}

inline SampleInput small(const Shape& shape) { return {shape, -1, 1}; }

inline OpDecl& with_real_inputs(OpDecl& op, std::initializer_list<const char*> names) {
  for (const char* name : names) op.input_specs.emplace_back(name, TypeSet::Floating);
  return op;
}

// Casts the floating inputs to their promoted type, since a loop's carried values must keep their dtypes.
inline Inputs in_one_dtype(Inputs x) {
  DType common = DType::Bool;
  for (const Var& each : x.all) common = each && is_floating(each.dtype()) ? promote(common, each.dtype()) : common;
  for (Var& each : x.all) each = each && is_floating(each.dtype()) ? cast(each, common) : each;
  return x;
}

}  // namespace ndg::core
