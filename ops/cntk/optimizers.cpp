// CNTK's four optimisers. Like ND4J's updaters, each gives its result and then its next state.
#include <cmath>

#include "ops/cntk/cntk.h"
#include "ops/cntk/sparse_rules.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

void expect_like_gradient(const Call& call, size_t states) {
  for (size_t i = 1; i <= states; ++i) {
    if (call.has_input(i)) call.expect_shape(i, call.input(0).shape);
  }
}

// Returns the inputs and then some settings, all in the type that arithmetic is done in.
Vars operands(const Vars& inputs, const Call& call, std::initializer_list<double> settings) {
  Vars all;
  for (const Var& input : inputs) all.push_back(cast(input, compute_type(call.common_dtype())));
  for (const double setting : settings) all.push_back(number_like(all.front(), setting));
  return all;
}

Vars narrowed(Vars results, const Call& call) {
  for (Var& result : results) result = cast(result, call.common_dtype());
  return results;
}

Var mean_of(const Var& x) { return invoke("reduce_mean", {x}); }

Exprs momentum_step(Terms& x, const Call& call) {
  expect_like_gradient(call, 1);
  const Expr push = x[0] * Expr::parameter((1 - call.number("momentum")) * call.number("rate"));
  const Expr velocity = x[1] * call.parameter("momentum") + push;
  return {call.flag("nesterov") ? velocity * call.parameter("momentum") + push : velocity, velocity};
}

Vars adagrad(const Inputs& inputs, const Call& call) {
  expect_like_gradient(call, 1);
  Vars results = compute("adagrad", operands(inputs.all, call, {}), [](Terms& x) {
    const Expr squares = x[1] + x[0] * x[0];
    const Expr multiplier = 1 / sqrt(squares + 1e-16);
    return Exprs{x[0] * multiplier, squares, multiplier};
  });
  results.back() = mean_of(results.back());
  return narrowed(results, call);
}

Vars fs_adagrad(const Inputs& inputs, const Call& call) {
  constexpr double kSamplesRemembered = 720000;
  expect_like_gradient(call, 2);
  call.expect_rank(3, 0);
  const auto samples = static_cast<double>(size_from(call, "samples", 0).value());
  const double renewal = -std::expm1(-samples / kSamplesRemembered);
  Vars given = operands(inputs.all, call, {renewal, call.number("rate"), std::max(call.number("momentum"), 0.0)});
  given[3] = given[3] + (samples - given[3]) * renewal;
  Vars results = compute("fs_adagrad", given, [](Terms& x) {
    const auto [gradient, frames, share, rate, momentum] = std::tuple(x[0], x[3], x[4], x[5], x[6]);
    const Expr squares = x[1] + (gradient * gradient - x[1]) * share;
    const Expr scaled = gradient * select(squares == 0, 1, min(0.0025 * sqrt(frames) / sqrt(squares), 10));
    const Expr smoothed = x[2] * momentum + scaled * (1 - momentum);
    return Exprs{smoothed * rate, squares, select(momentum > 0, smoothed, x[2])};
  });
  results.push_back(given[3]);
  return narrowed(results, call);
}

Vars rms_prop(const Inputs& inputs, const Call& call) {
  constexpr double kFirstStepSize = 0.02;
  expect_like_gradient(call, 3);
  const bool has_state = call.has_input(1);
  require(call.has_input(2) == has_state && call.has_input(3) == has_state,
          "expected squares, signs and step_sizes together, or none of them for the first call");
  const Var wide = cast(inputs[0], compute_type(call.common_dtype()));
  const Vars arrays =
      has_state ? inputs.all : Vars{wide, wide * wide, number_like(wide, 0), number_like(wide, kFirstStepSize)};
  const Vars given = operands(arrays, call,
                              {call.number("decay"), call.number("increase"), call.number("largest"),
                               call.number("decrease"), call.number("smallest")});
  Vars results = compute("rms_prop", given, [](Terms& x) {
    const auto [gradient, decay, increase, largest, decrease, smallest] =
        std::tuple(x[0], x[4], x[5], x[6], x[7], x[8]);
    const Expr squares = x[1] * decay + gradient * gradient * (1 - decay);
    const Expr sign = sign_of(gradient);
    const Expr step_size = select(x[2] * sign > 0, min(x[3] * increase, largest), max(x[3] * decrease, smallest));
    const Expr multiplier = step_size / sqrt(squares + 1e-6);
    return Exprs{gradient * multiplier, squares, sign, step_size, multiplier};
  });
  results.back() = mean_of(results.back());
  return narrowed(results, call);
}

}  // namespace

void declare_cntk_optimizers(Registry& registry) {
  const SampleInput gradient{{5, 12}};
  const SampleInput state{{5, 12}, 0.5, 2};
  declare_cntk(registry, "cntk_momentum",
               "CNTK's NormalGrad, whose velocity takes 1 - momentum of each step. It gives the step to subtract, and "
               "the next velocity.",
               {real("gradient"), real("velocity")})
      .attributes({attr::number("rate"), attr::number("momentum", 0.9), attr::flag("nesterov")})
      .expression(momentum_step)
      .on_sparse(sparse_rules::cntk_momentum)
      .sample({gradient, state}, {{"rate", 0.1}, {"nesterov", true}});
  declare_cntk(registry, "cntk_adagrad",
               "CNTK's Adagrad: the scaled gradient, the next squares, and the mean multiplier.",
               {real("gradient"), real("squares")})
      .composite(adagrad)
      .on_sparse(sparse_rules::update)
      .sample({gradient, state});
  declare_cntk(registry, "cntk_fs_adagrad",
               "CNTK's FSAdagrad for a batch of some samples: the step to subtract, and then the next state. frames is "
               "one number, which each weight keeps for itself.",
               {real("gradient"), real("squares"), real("velocity"), real("frames")})
      .attributes({attr::integer("samples"), attr::number("rate"), attr::number("momentum", 0.0)})
      .composite(fs_adagrad)
      .on_sparse(sparse_rules::update)
      .sample({gradient, state, state, SampleInput{{}, 1, 4}}, {{"samples", 256}, {"rate", 0.1}, {"momentum", 0.5}});
  declare_cntk(registry, "cntk_rms_prop",
               "CNTK's RmsProp: the scaled gradient, the next state, and the mean multiplier. The first call has no "
               "state.",
               {real("gradient"), optional("squares", TypeSet::Floating), optional("signs", TypeSet::Floating),
                optional("step_sizes", TypeSet::Floating)})
      .attributes({attr::number("decay", 0.99), attr::number("increase", 1.2), attr::number("largest", 10.0),
                   attr::number("decrease", 0.75), attr::number("smallest", 0.1)})
      .composite(rms_prop)
      .on_sparse(sparse_rules::update)
      .sample({gradient, state, gradient, state})
      .sample({state});
}

}  // namespace ndg::core
