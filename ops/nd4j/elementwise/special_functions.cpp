// The gamma function and its kin.
#include "ops/elementwise.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

using enum Primitive;

BinaryFormula function_of_two(Primitive primitive) {
  return [primitive](const Expr& x, const Expr& y) { return Formula::apply(primitive, {x, y}); };
}

// The order is a count, so no gradient passes to it.
Expr polygamma(const Expr& order, const Expr& input) {
  const Expr x = cast(input, DType::Float64);
  const Expr n = floor(cast(order, DType::Float64));
  const Expr magnitude = exp(Formula::apply(LogGamma, {n + 1})) * Formula::apply(Zeta, {max(n, 1) + 1, x});
  const Expr value = select(n == 0, Formula::apply(Digamma, {x}), select(n % 2 == 0, -magnitude, magnitude));
  return cast(select((n < 0) | (n != order), std::numeric_limits<double>::quiet_NaN(), value), floating(input.dtype()));
}

}  // namespace

void declare_nd4j_special_functions(Registry& registry) {
  declare_unary(registry, "lgamma", "The logarithm of the gamma function's magnitude.",
                [](const Expr& x) { return Formula::apply(LogGamma, {x}); }, {0.1, 9});
  declare_unary(registry, "digamma", "The derivative of lgamma.",
                [](const Expr& x) { return Formula::apply(Digamma, {x}); }, {0.5, 9});
  declare_binary(registry, "polygamma", "Derivative number x of digamma, at y. It is NaN unless x is a whole number.",
                 polygamma, {1, 4})
      .also({"PolyGamma", "polyGamma"})
      .samples = {{{SampleInput{{12}, 0, 4, DType::Int32}, SampleInput{{3, 12}, 1, 4}}}};
  declare_binary(registry, "zeta", "Hurwitz's zeta function: the sum of (y + k)^-x over k from 0.",
                 function_of_two(Zeta), {2, 5})
      .also({"Zeta"});
  declare_binary(registry, "igamma", "The lower regularised gamma function P(x, y).", function_of_two(LowerGamma),
                 {0.5, 9});
  declare_binary(registry, "igammac", "The upper regularised gamma function Q(x, y).", function_of_two(UpperGamma),
                 {0.5, 9});

  registry.declare("betainc", "The regularised incomplete beta function I(x; a, b).")
      .also({"BetaInc", "betaInc"})
      .inputs({"a", "b", "x"})
      .expression([](Terms& x, const Call&) { return Formula::apply(IncompleteBeta, {x[0], x[1], x[2]}); })
      .sample({SampleInput{{3, 12}, 1, 9}, SampleInput{{12}, 1, 9}, SampleInput{{3, 12}, 0, 1}});
}

}  // namespace ndg::core
