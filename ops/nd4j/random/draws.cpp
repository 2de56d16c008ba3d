#include "ops/nd4j/random/draws.h"

#include <numbers>

#include "ops/compose.h"

namespace ndg::core {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

bool declares(const Call& call, std::string_view attribute) {
  return call.op().has_attribute(attribute) && call.has(attribute);
}

}  // namespace

Draws::Draws(Terms& x, const Call& call)
    : x_(x),
      dtype_(call.dtype_or("dtype", call.has_input(0) ? floating(call.input(0).dtype) : DType::Float32)),
      generator_(current_generator()) {
  if (declares(call, "shape")) x.stretch_to(call.sizes("shape"));
  if (declares(call, "seed") && call.integer("seed") != 0) x.use_draw(first_draw(call.integer("seed"), generator_));
}

// One draw has 24 bits, so float64 takes two.
Expr Draws::unit_at(const Expr& position) const {
  const auto draw = [&](Primitive primitive) {
    return cast(Formula::draw(primitive, DType::Float32, {position}), real());
  };
  if (generator_ == Generator::Nd4j) return draw(Primitive::Nd4jUniform);
  const Expr coarse = draw(Primitive::Uniform);
  return real() == DType::Float64 ? coarse + draw(Primitive::Uniform) * 0x1p-24 : coarse;
}

Expr Draws::unit(AxisSet axes) const { return unit_at(x_.position(axes)); }

Expr Draws::uniform(const Expr& low, const Expr& high) const {
  const Expr from = x_.typed(low, real());
  const Expr to = x_.typed(high, real());
  const Expr offset = unit() * (to - from);
  if (!is_floating(dtype_)) return x_.typed(low, dtype_) + result(cast(offset, DType::UInt64));
  const Expr value = result(from + offset);
  // Rounding may reach the upper end, which ND4J lets pass.
  return generator_ == Generator::Nd4j ? value : select(value == result(to), result(from), value);
}

Expr Draws::bernoulli(const Expr& p) const { return generator_ == Generator::Nd4j ? unit() <= p : unit() < p; }

Expr Draws::exponential() const {
  const Expr u = unit();
  return 0 - log(select(u == 0, 1, u));
}

// Element e and element e + ceil(n / 2) share a pair of draws.
Expr Draws::nd4j_normal() const {
  const Expr half = x_.number(divide_up(product(x_.shape()), 2));
  const Expr is_first = x_.position() < half;
  const Expr pair = select(is_first, x_.position(), x_.position() - half);
  const auto positive = [&](const Expr& position) { return 1e-5 + unit_at(position) * (1 - 1e-5); };
  const Expr angle = kTwoPi * positive(pair + half);
  return sqrt(-2 * log(positive(pair))) * select(is_first, cos(angle), sin(angle));
}

Expr Draws::normal() const {
  if (generator_ == Generator::Nd4j) return nd4j_normal();
  if (real() == DType::Float32) return Formula::draw(Primitive::Normal, DType::Float32, {x_.position()});
  const Expr radius = sqrt(2 * exponential());
  return radius * cos(kTwoPi * unit());
}

Expr probability(const Call& call, const char* name) {
  const double p = call.number(name);
  require(p >= 0 && p <= 1, "attribute '{}': expected 0 to 1, got {}", name, p);
  return call.parameter(name);
}

// Run on ones, the op itself shows which elements it keeps.
Masking dropout_masking(bool rescales) {
  return {.draw =
              [](const Inputs& x, const Call& call) {
                return cast(x.builder.call(call.op(), {full(x.builder, x[0].type(), 1)}, call).front(), DType::Bool);
              },
          .apply =
              [rescales](const Inputs& x, const Var& keeps, const Call& call) {
                const bool divides = rescales && call.number("p") > 0;
                const Var kept = divides ? invoke("div_scalar", {x[0]}, {{"scalar", call.get("p")}}) : x[0];
                return Vars{select(keeps, kept, number_like(kept, 0))};
              }};
}

OpDecl& declare_random(Registry& registry, const char* name, const char* doc) {
  return registry.declare(name, doc).behaves(Behaviour::Random).attributes({attr::dtype("dtype").darg(0).optional()});
}

}  // namespace ndg::core
