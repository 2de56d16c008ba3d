#include "loops/derivative.h"

#include <algorithm>
#include <cfloat>
#include <numbers>

#include "libnd4j/error.h"
#include "loops/formula.h"

namespace ndg::core {
namespace {

// Where `live` is false the value is 0 because a choice went the other way. It must stay 0 there, even if the branch
// that was not taken has an infinite slope.
struct Adjoint {
  Expr value;
  std::optional<Expr> live{};

  Adjoint only_where(const Expr& condition) const {
    return {select(condition, value, 0), live ? *live & condition : condition};
  }
  Adjoint with(const Expr& scaled) const { return {live ? select(*live, scaled, 0) : scaled, live}; }
};

void accumulate(std::optional<Adjoint>& total, const Adjoint& part) {
  if (!total) {
    total = part;
  } else {
    total = {total->value + part.value,
             total->live && part.live ? std::optional(*total->live | *part.live) : std::nullopt};
  }
}

// A sigmoid's exponential overflows where the gradient that reaches it is 0.
Expr finite(const Expr& x) { return min(x, x.dtype() == DType::Float64 ? DBL_MAX : FLT_MAX); }

Expr gamma_density(const Expr& a, const Expr& x) {
  return exp(select(a == 1, 0, (a - 1) * log(x)) - x - Formula::apply(Primitive::LogGamma, {a}));
}

Expr beta_density(const Expr& a, const Expr& b, const Expr& x) {
  const auto log_gamma = [](const Expr& value) { return Formula::apply(Primitive::LogGamma, {value}); };
  return exp(select(a == 1, 0, (a - 1) * log(x)) + select(b == 1, 0, (b - 1) * log1p(-x)) + log_gamma(a + b) -
             log_gamma(a) - log_gamma(b));
}

// Gives each element the product of the others in its row.
Expr product_of_others(const Expr& x) {
  const Expr is_zero = cast(x == 0, DType::Int64);
  const Expr factor = select(x == 0, 1, x);
  return select(is_zero < row_sum(is_zero), 0, row_product(factor) / factor);
}

// Returns g times the derivative in x of y = primitive(x, other), or of y = primitive(other, x) if x is not first.
Expr times_slope(Primitive primitive, bool is_first, const Expr& g, const Expr& x, const Expr& other, const Expr& y) {
  using enum Primitive;
  constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;
  switch (primitive) {
    case Absolute: return select(x > 0, g, select(x < 0, -g, 0));
    case Multiply: return g * other;
    case Divide: return is_first ? g / other : -g * y / x;
    case Power: return g * select(other == 0, 0, is_first ? other * pow(x, other - 1) : y * log(other));
    case Modulo: return is_first ? g : -g * Formula::apply(Trunc, {other / x});
    case Sqrt: return g / (2 * y);
    case Exp: return g * finite(y);
    case Expm1: return g * finite(exp(x));
    case Log: return g / x;
    case Log1p: return g / (1 + x);
    case Sin: return g * cos(x);
    case Cos: return -g * sin(x);
    case Tan: return g * (1 + y * y);
    case Asin: return g / sqrt(1 - x * x);
    case Acos: return -g / sqrt(1 - x * x);
    case Atan: return g / (1 + x * x);
    case Atan2: return g * (is_first ? other : -other) / (x * x + other * other);
    case Sinh: return g * Formula::apply(Cosh, {x});
    case Cosh: return g * Formula::apply(Sinh, {x});
    case Tanh: return g * (1 - y * y);
    case Asinh: return g / sqrt(x * x + 1);
    case Acosh: return g / sqrt(x * x - 1);
    case Atanh: return g / (1 - x * x);
    case Erf: return g * kErfSlope * exp(-x * x);
    case Erfc: return g * -kErfSlope * exp(-x * x);
    case LogGamma: return g * Formula::apply(Digamma, {x});
    case Digamma: return g * Formula::apply(Zeta, {2, x});
    case Product: return g * product_of_others(x);
    case LowerGamma:
    case UpperGamma:
      if (!is_first) return (primitive == LowerGamma ? g : -g) * gamma_density(other, x);
      break;
    case Zeta:
      if (!is_first) return -g * other * Formula::apply(Zeta, {other + 1, x});
      break;
    default: break;
  }
  fail(Status::Unsupported, "the op has no gradient, as {} has no derivative here", info(primitive).function);
}

// Ties for a max or a min share the gradient evenly. That is right for a smooth function made of kinks, such as
// softplus at 0.
Adjoint pass_back(const Instruction& instruction, size_t argument, const Adjoint& g, const std::vector<Expr>& values,
                  const Expr& y) {
  using enum Primitive;
  const Expr& x = values[instruction.sources.at(argument)];
  const Expr& other = values[instruction.sources.at(argument == 0 && instruction.arguments().size() > 1 ? 1 : 0)];
  if (instruction.primitive == IncompleteBeta && argument == 2)
    return g.with(g.value * beta_density(other, values[instruction.sources.at(1)], x));
  switch (instruction.primitive) {
    case Cast:
    case Add:
    case Sum: return g;
    case Negate: return {-g.value, g.live};
    case Subtract: return {argument == 0 ? g.value : -g.value, g.live};
    case Choose: return g.only_where(argument == 1 ? other : !other);
    case Maximum:
    case Minimum: return Adjoint{select(x == other, g.value * 0.5, g.value), g.live}.only_where(x == y);
    case ReduceMax:
    case ReduceMin: return Adjoint{g.value / row_sum(cast(x == y, g.value.dtype())), g.live}.only_where(x == y);
    default: return g.with(times_slope(instruction.primitive, argument == 0, g.value, x, other, y));
  }
}

std::vector<bool> varies_with(const Program& program, size_t input) {
  using enum Primitive;
  std::vector<bool> varies;
  for (const Instruction& each : program.instructions) {
    const bool is_stepwise =
        each.primitive == Floor || each.primitive == Ceil || each.primitive == Rint || each.primitive == Trunc;
    const bool follows = each.primitive == Input
                             ? each.immediate == input
                             : std::ranges::any_of(each.arguments(), [&](int source) { return varies[source]; });
    varies.push_back(follows && is_floating(each.dtype) && !is_stepwise);
  }
  return varies;
}

}  // namespace

std::optional<Program> derivative(const Program& program, size_t input, std::span<const Upstream> upstream) {
  Formula formula;
  formula.reduce_over(program.reduced_axes);
  const std::vector<Expr> values =
      formula.copy(program, [&](size_t index, DType dtype) { return formula.input(index, dtype); });
  const std::vector<bool> varies = varies_with(program, input);
  const std::vector<bool> is_row_value = program.row_values();

  // What a row's value gets from the row's elements is kept apart, until it is summed over them.
  std::vector<std::optional<Adjoint>> adjoints(values.size());
  std::vector<std::optional<Adjoint>> from_elements(values.size());
  for (const Upstream& each : upstream)
    accumulate(adjoints[program.outputs[each.output]], {formula.input(each.input, each.dtype)});
  for (size_t i = values.size(); i-- > 0;) {
    if (from_elements[i]) accumulate(adjoints[i], {row_sum(from_elements[i]->value)});
    if (!varies[i] || !adjoints[i]) continue;
    const Instruction& instruction = program.instructions[i];
    if (instruction.primitive == Primitive::Input)
      return pruned(formula.finish({cast(adjoints[i]->value, compute_type(instruction.dtype))}));
    for (size_t argument = 0; argument < instruction.arguments().size(); ++argument) {
      const int source = instruction.sources.at(argument);
      if (!varies[source]) continue;
      accumulate((is_row_value[source] && !is_row_value[i] ? from_elements : adjoints)[source],
                 pass_back(instruction, argument, *adjoints[i], values, values[i]));
    }
  }
  return std::nullopt;
}

}  // namespace ndg::core
