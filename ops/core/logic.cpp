// Comparisons, boolean algebra and selection.
#include <limits>

#include "ops/core/size_rules.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/integers.h"

namespace ndg::core {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr truth(const Expr& x) { return cast(x, DType::Bool); }

template <typename Compare>
Expr compared(const Expr& x, const Expr& y) {
  return std::apply(Compare(), comparable(x, y));
}

template <typename Compare>
void declare_scalar_comparison(Registry& registry, const char* name, const char* doc) {
  declare_with_scalar(registry, name, doc, compared<Compare>).expression([](Terms& x, const Call& call) {
    return call.has_input(1) ? compared<Compare>(x[0], x[1])
                             : Compare()(comparable(x[0], call.scalar("scalar")), call.parameter("scalar"));
  });
}

template <typename Combine>
Expr connected(const Expr& x, const Expr& y) {
  return Combine()(truth(x), truth(y));
}

template <typename Combine>
Expr connected_in_own_type(const Expr& x, const Expr& y) {
  return cast(connected<Combine>(x, y), promote(x.dtype(), y.dtype()));
}

void declare_comparisons(Registry& registry) {
  declare_binary(registry, "equals", "Whether x = y.", compared<std::equal_to<>>)
      .on_sizes(size_rules::comparison<std::equal_to<>>);
  declare_binary(registry, "greater", "Whether x > y.", compared<std::greater<>>)
      .on_sizes(size_rules::comparison<std::greater<>>);
  declare_binary(registry, "less", "Whether x < y.", compared<std::less<>>)
      .on_sizes(size_rules::comparison<std::less<>>);
  declare_binary(registry, "greater_equal", "Whether x >= y.", compared<std::greater_equal<>>)
      .on_sizes(size_rules::comparison<std::greater_equal<>>);
  declare_binary(registry, "not_equals", "Whether x differs from y.", compared<std::not_equal_to<>>);
  declare_binary(registry, "less_equal", "Whether x <= y.", compared<std::less_equal<>>)
      .on_sizes(size_rules::comparison<std::less_equal<>>);

  declare_scalar_comparison<std::equal_to<>>(registry, "equals_scalar", "Whether x = y.");
  declare_scalar_comparison<std::greater<>>(registry, "greaterthan_scalar", "Whether x > y.");
  declare_scalar_comparison<std::less<>>(registry, "lessthan_scalar", "Whether x < y.");
  declare_scalar_comparison<std::greater_equal<>>(registry, "greaterthanorequal_scalar", "Whether x >= y.");
  declare_scalar_comparison<std::not_equal_to<>>(registry, "notequals_scalar", "Whether x differs from y.");
  declare_scalar_comparison<std::less_equal<>>(registry, "lessthanorequal_scalar", "Whether x <= y.");
}

void declare_connectives(Registry& registry) {
  declare_binary(registry, "logical_and", "Whether x and y are both non-zero.", connected<std::bit_and<>>);
  declare_binary(registry, "logical_or", "Whether x or y is non-zero.", connected<std::bit_or<>>);
  declare_binary(registry, "logical_xor", "Whether just one of x and y is non-zero.", connected<std::bit_xor<>>);
  declare_binary(registry, "boolean_and", "logical_and, in the type of x and y.", connected_in_own_type<std::bit_and<>>)
      .on_sizes(size_rules::both);
  declare_binary(registry, "boolean_or", "logical_or, in the type of x and y.", connected_in_own_type<std::bit_or<>>)
      .on_sizes(size_rules::either);
  declare_binary(registry, "boolean_xor", "logical_xor, in the type of x and y.",
                 connected_in_own_type<std::bit_xor<>>);
}

}  // namespace

void declare_logic(Registry& registry) {
  declare_unary(registry, "boolean_not", "Whether x is zero.", [](const Expr& x) {
    return !x;
  }).on_sizes(size_rules::is_zero);

  declare_unary(registry, "isinf", "Whether x is infinite.", [](const Expr& x) { return abs(x) == kInfinity; });
  declare_unary(registry, "isnan", "Whether x is NaN.", is_nan).known_as(ops::is_nan);
  declare_unary(registry, "isfinite", "Whether x is neither infinite nor NaN.", [](const Expr& x) {
    return abs(x) < kInfinity;
  }).known_as(ops::is_finite);

  registry.declare("where_broadcast", "x where the condition is non-zero, and y elsewhere. All three broadcast.")
      .inputs({"condition", "x", "y"})
      .expression([](Terms& x, const Call&) { return select(x[0], x[1], x[2]); })
      .known_as(ops::where)
      .on_sizes(size_rules::selected)
      .sample({SampleInput{{5, 1}, 0, 2, DType::Bool}, SampleInput{{3, 5, 12}}, SampleInput{{12}}});

  declare_comparisons(registry);
  declare_connectives(registry);
}

}  // namespace ndg::core
