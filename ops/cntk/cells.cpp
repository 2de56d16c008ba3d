// CNTK's element-wise functions: arithmetic that avoids zeros, thresholds, and TensorOp.
#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <numbers>
#include <ranges>

#include "ops/cntk/cntk.h"
#include "ops/families.h"
#include "ops/kinks.h"

namespace ndg::core {
namespace {

constexpr double kMinDivisor = 1e-30;
constexpr double kMinLogged = 1e-37;

// The lower limits are too small for a half type.
Expr widened(const Expr& x) { return cast(x, compute_type(x.dtype())); }
Expr flag_as(const Expr& truth, const Expr& model) { return cast(truth, model.dtype()); }

Expr safe_divisor(const Expr& x) { return select(x < 0, at_most(x, -kMinDivisor), at_least(x, kMinDivisor)); }
Expr safe_sqrt(const Expr& x) { return select(x <= 0, 0, sqrt(select(x <= 0, 1, x))); }
Expr safe_log(const Expr& x) { return select(x < kMinLogged, -85.1, log(x)); }

Expr log_add(const Expr& a, const Expr& b) {
  const Expr high = max(a, b);
  const Expr gap = min(a, b) - high;
  return select(gap < -9.2103, select(high < -5e9, kLogZero, high), high + log1p(exp(gap)));
}

struct TensorFunction {
  size_t arity;
  Expr (*apply)(const Expr& a, const Expr& b, const Expr& c);
};

#define NDG_FUNCTION(name, arity, formula)                                                       \
  {                                                                                              \
    name, {                                                                                      \
      arity, [](const Expr& a, [[maybe_unused]] const Expr& b, [[maybe_unused]] const Expr& c) { \
        return flag_as(formula, a);                                                              \
      }                                                                                          \
    }                                                                                            \
  }

const std::map<std::string_view, TensorFunction>& tensor_functions() {
  static const auto* const all = new std::map<std::string_view, TensorFunction>{
      NDG_FUNCTION("copy", 1, a),
      NDG_FUNCTION("negate", 1, -a),
      NDG_FUNCTION("not", 1, !a),
      NDG_FUNCTION("abs", 1, abs(a)),
      NDG_FUNCTION("sigmoid", 1, 1 / (1 + exp(-a))),
      NDG_FUNCTION("tanh", 1, tanh(a)),
      NDG_FUNCTION("square", 1, (a * a)),
      NDG_FUNCTION("sqrt", 1, safe_sqrt(a)),
      NDG_FUNCTION("log", 1, safe_log(a)),
      NDG_FUNCTION("exp", 1, exp(a)),
      NDG_FUNCTION("relu", 1, at_least(a, 0)),
      NDG_FUNCTION("cos", 1, cos(a)),
      NDG_FUNCTION("add", 2, a + b),
      NDG_FUNCTION("subtract", 2, a - b),
      NDG_FUNCTION("multiply", 2, (a * b)),
      NDG_FUNCTION("divide", 2, a / -safe_divisor(-b)),
      NDG_FUNCTION("log_add", 2, log_add(a, b)),
      NDG_FUNCTION("max", 2, max(a, b)),
      NDG_FUNCTION("min", 2, min(a, b)),
      NDG_FUNCTION("equal", 2, a == b),
      NDG_FUNCTION("not_equal", 2, a != b),
      NDG_FUNCTION("less", 2, a < b),
      NDG_FUNCTION("less_equal", 2, a <= b),
      NDG_FUNCTION("greater", 2, a > b),
      NDG_FUNCTION("greater_equal", 2, a >= b),
      NDG_FUNCTION("and", 2, (a != 0) & (b != 0)),
      NDG_FUNCTION("or", 2, (a != 0) | (b != 0)),
      NDG_FUNCTION("xor", 2, (a != 0) ^ (b != 0)),
      NDG_FUNCTION("squared_difference", 2, (a - b) * (a - b)),
      NDG_FUNCTION("mask_negative", 2, select(b >= 0, a, 0)),
      NDG_FUNCTION("times_sigmoid_slope", 2, (a * b) * (1 - b)),
      NDG_FUNCTION("times_tanh_slope", 2, (1 - b * b) * a),
      NDG_FUNCTION("times_relu_slope", 2, select(b > 0, a, 0)),
      NDG_FUNCTION("times_log_slope", 2, exp(-b) * a),
      NDG_FUNCTION("times_cos_slope", 2, -a * sin(b)),
      NDG_FUNCTION("times_abs_slope", 2, sign_of(b) * a),
      NDG_FUNCTION("select", 3, select(a != 0, b, c)),
      NDG_FUNCTION("clip", 3, select(a < b, b, select(a > c, c, a))),
  };
  return *all;
}

#undef NDG_FUNCTION

Expr tensor_sum(Terms& x, const Call& call) {
  const auto found = tensor_functions().find(call.text("function"));
  require(found != tensor_functions().end(), "attribute 'function': expected one of {}, got '{}'",
          fmt::join(std::views::keys(tensor_functions()), ", "), call.text("function"));
  const auto [arity, apply] = found->second;
  require(x.size() == arity, "the function {} takes {} inputs, and got {}", found->first, arity, x.size());
  const auto input = [&](size_t index) { return index < x.size() ? widened(cast(x[index], call.common_dtype())) : 0; };
  Expr value = apply(input(0), input(1), input(2));
  if (!call.integers("axes").empty()) {
    x.reduce_over(checked_axes(call.integers("axes"), x.rank()), call.flag("keep_dims"));
    value = row_sum(value);
  }
  return cast(value * call.parameter("alpha"), call.common_dtype());
}

// The order matters, since each step drops a term that is small beside the total so far.
Var log_add_sum(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Var terms = flat(transpose_matrices(cast(x[0], compute_type(x[0].dtype()))));
  const auto step = [](const Vars& now) { return Vars{invoke("log_add", now)}; };
  return cast(x.builder.scan({number_like(terms, kLogZero)}, {terms}, step)[0], x[0].dtype());
}

Expr truncated(const Expr& x, const Call& call) {
  const size_t side = call.choice("side", {"both", "bottom", "top"});
  const double threshold = call.number("threshold");
  if (!std::isfinite(threshold)) return x;
  if (side == 0) return within(x, Expr::parameter(-std::abs(threshold)), Expr::parameter(std::abs(threshold)));
  const Expr limit = Expr::parameter(threshold);
  return select(side == 1 ? x < limit : x > limit, limit, x);
}

Expr soft_threshold(const Expr& x, const Call& call) {
  const double threshold = call.number("threshold");
  require(threshold >= 0, "attribute 'threshold': expected 0 or more, got {}", threshold);
  return x - within(x, Expr::parameter(-threshold), Expr::parameter(threshold));
}

void declare_guarded(Registry& registry) {
  const SampleInput positive{{5, 12}, 0.5, 4};
  const auto unary = [&](const char* name, const char* doc, Expr (*formula)(const Expr&)) {
    declare_cntk(registry, name, doc, {real("x")})
        .expression([formula](Terms& x, const Call&) { return cast(formula(widened(x[0])), x[0].dtype()); })
        .sample({positive});
  };
  unary("guarded_reciprocal", "guarded_divide of 1 by x.", [](const Expr& x) { return 1 / safe_divisor(x); });
  unary("guarded_sqrt", "The square root of x, or 0 if x is negative.", safe_sqrt);
  unary("guarded_log", "The natural logarithm of x, or -85.1 if x is under 1e-37.", safe_log);
  declare_cntk(registry, "guarded_log10", "The logarithm of x to base 10, and at least -37. x must be positive.",
               {real("x")})
      .composite([](const Inputs& x, const Call&) {
        const Var logarithms = compute("log10", {x[0]}, [](Terms& each) {
          return cast(log(at_least(widened(each[0]), kMinLogged)) / std::numbers::ln10, each[0].dtype());
        });
        return only_if(logarithms, invoke("greaterthan_scalar", {x[0]}, {{"scalar", 0}}),
                       "input 'x': expected positive numbers");
      })
      .sample({positive});

  const auto binary = [&](const char* name, const char* doc, Expr (*formula)(const Expr&, const Expr&)) {
    declare_cntk(registry, name, doc, {real("x"), real("y")})
        .expression([formula](Terms& x, const Call& call) {
          return cast(formula(widened(x[0]), widened(x[1])), call.common_dtype());
        })
        .sample({SampleInput{{5, 1}}, positive});
  };
  binary("guarded_divide", "x / y, where y is kept 1e-30 away from 0, and 0 counts as positive.",
         [](const Expr& x, const Expr& y) { return x / safe_divisor(y); });
  binary("log_add", "log(exp(x) + exp(y)), without a term that is under 1e-4 of the other. -1e11 stands for log 0.",
         log_add);
  declare_cntk(registry, "log_add_sum", "log_add folded over a matrix, down each column in turn, from -1e11.",
               {real("x")})
      .composite(log_add_sum)
      .sample({SampleInput{{3, 4}, -1, 1}});
}

void declare_thresholds(Registry& registry) {
  const auto declare = [&](const char* name, const char* doc, Expr (*formula)(const Expr&, const Call&)) -> OpDecl& {
    return declare_cntk(registry, name, doc, {real("x")})
        .attributes({attr::number("threshold")})
        .expression([formula](Terms& x, const Call& call) { return formula(x[0], call); })
        .sample({SampleInput{{5, 12}}}, {{"threshold", 1.5}});
  };
  declare("soft_threshold", "x moved toward 0 by a threshold, and no further.", soft_threshold);
  declare("hard_threshold", "0 where the magnitude of x is under a threshold, and x elsewhere.",
          [](const Expr& x, const Call& call) { return select(abs(x) < call.parameter("threshold"), 0, x); });
  declare("truncate_at",
          "x, limited on both sides by the magnitude of a threshold, or by the threshold on the side bottom or top. "
          "One that is not finite changes nothing.",
          truncated)
      .attributes({attr::text("side", "both")});
}

}  // namespace

void declare_cntk_cells(Registry& registry) {
  declare_guarded(registry);
  declare_thresholds(registry);

  declare_cntk(registry, "tensor_op",
               "alpha times the sum over some axes of a function of one to three arrays, which broadcast. The manual's "
               "page on CNTK lists the functions.",
               {variadic("arrays", TypeSet::Floating)})
      .attributes(
          {attr::text("function"), attr::integers("axes", Axes()), attr::flag("keep_dims"), attr::number("alpha", 1.0)})
      .expression(tensor_sum)
      .sample({SampleInput{{3, 1, 6}}, SampleInput{{5, 1}}}, {{"function", "multiply"}, {"axes", 2}, {"alpha", 0.5}});

  declare_cntk(registry, "sequence_error", "error - alpha (labels - (1 - smoothing) outputs - smoothing posteriors).",
               {real("error"), real("labels"), real("outputs"), real("posteriors")})
      .attributes({attr::number("alpha", 1.0), attr::number("smoothing")})
      .expression([](Terms& x, const Call& call) {
        return x[0] - (x[1] - x[2] + (x[2] - x[3]) * call.parameter("smoothing")) * call.parameter("alpha");
      })
      .sample({SampleInput{{4, 6}}, SampleInput{{4, 6}}, SampleInput{{4, 6}}, SampleInput{{4, 6}}},
              {{"smoothing", 0.25}});
}

}  // namespace ndg::core
