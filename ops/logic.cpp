// Comparisons, boolean algebra and selection.
#include <limits>

#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

using enum LegacyType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr truth(const Expr& x) { return cast(x, DType::Bool); }

template <typename Compare>
OpDecl& declare_comparison(Registry& ops, const char* name, const char* scalar_name, int64_t number, const char* doc) {
  const auto formula = [](const Expr& x, const Expr& y) { return Compare()(x, y); };
  declare_with_scalar(ops, scalar_name, doc, formula).legacy(ScalarBool, number);
  return declare_binary(ops, name, doc, formula);
}

}  // namespace

void declare_logic(Registry& ops) {
  declare_comparison<std::equal_to<>>(ops, "equals", "equals_scalar", 0, "Whether x = y.").also({"equal"});
  declare_comparison<std::greater<>>(ops, "greater", "greaterthan_scalar", 1, "Whether x > y.");
  declare_comparison<std::less<>>(ops, "less", "lessthan_scalar", 2, "Whether x < y.");
  declare_comparison<std::greater_equal<>>(ops, "greater_equal", "greaterthanorequal_scalar", 4, "Whether x >= y.");
  declare_comparison<std::not_equal_to<>>(ops, "not_equals", "notequals_scalar", 6, "Whether x differs from y.");
  declare_comparison<std::less_equal<>>(ops, "less_equal", "lessthanorequal_scalar", 11, "Whether x <= y.");

  declare_binary(ops, "boolean_and", "Whether x and y are both non-zero.",
                 [](const Expr& x, const Expr& y) { return truth(x) & truth(y); })
      .legacy(PairwiseBool, 7)
      .saved_as("boolean_and");
  declare_binary(ops, "boolean_or", "Whether x or y is non-zero.",
                 [](const Expr& x, const Expr& y) { return truth(x) | truth(y); })
      .legacy(PairwiseBool, 8)
      .saved_as("boolean_or");
  declare_binary(ops, "boolean_xor", "Whether just one of x and y is non-zero.",
                 [](const Expr& x, const Expr& y) { return truth(x) ^ truth(y); })
      .legacy(PairwiseBool, 9)
      .saved_as("boolean_xor");
  declare_unary(ops, "boolean_not", "Whether x is zero.", [](const Expr& x) { return !x; }).legacy(TransformBool, 7);

  declare_unary(ops, "isinf", "Whether x is infinite.", [](const Expr& x) {
    return abs(x) == kInfinity;
  }).legacy(TransformBool, 1);
  declare_unary(ops, "isnan", "Whether x is NaN.", is_nan).legacy(TransformBool, 2);
  declare_unary(ops, "isfinite", "Whether x is neither infinite nor NaN.", [](const Expr& x) {
    return abs(x) < kInfinity;
  }).legacy(TransformBool, 3);

  ops.declare("where_broadcast", "x where the condition is non-zero, and y elsewhere. All three broadcast.")
      .not_in_nd4j()
      .inputs({"condition", "x", "y"})
      .expression([](Terms& x, const Call&) { return select(x[0], x[1], x[2]); })
      .sample({SampleInput{{5, 1}, 0, 2, DType::Bool}, SampleInput{{3, 5, 12}}, SampleInput{{12}}});

  ops.declare("select", "As where_broadcast, except that a condition of rank 1 runs along the first axis.")
      .inputs({"condition", "x", "y"})
      .composite([](const Inputs& x, const Call&) {
        const bool picks_rows = x[0].rank() == 1 && x[1].rank() > 1;
        return select(picks_rows ? along_axis(x[0], 0, x[1].rank()) : x[0], x[1], x[2]);
      })
      .sample({SampleInput{{3}, 0, 2, DType::Bool}, SampleInput{{3, 12}}, SampleInput{{3, 12}}});
}

}  // namespace ndg::core
