// Declarations of the three commonest forms of expression op, with their inputs and samples.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

// An op's samples are drawn from this range.
struct SampleRange {
  double low = -4;
  double high = 4;
};

using UnaryFormula = std::function<Expr(const Expr& x)>;
using TunedFormula = std::function<Expr(const Expr& x, const Call&)>;
using BinaryFormula = std::function<Expr(const Expr& x, const Expr& y)>;

OpDecl& declare_unary(Registry& registry, const char* name, const char* doc, const UnaryFormula& formula,
                      SampleRange range = {});
// This form is for an op with attributes.
OpDecl& declare_unary(Registry& registry, const char* name, const char* doc, const TunedFormula& formula,
                      SampleRange range = {});
// The inputs broadcast.
OpDecl& declare_binary(Registry& registry, const char* name, const char* doc, const BinaryFormula& formula,
                       SampleRange range = {});
// Declares a binary op in which y is the attribute `scalar`, unless there is a second input.
OpDecl& declare_with_scalar(Registry& registry, const char* name, const char* doc, const BinaryFormula& formula,
                            SampleRange range = {});

}  // namespace ndg::core
