// ND4J's 17 numbered random transforms. Those that can run with no input take the result's shape as an attribute.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/random/draws.h"

namespace ndg::core {
namespace {

using Transform = std::function<Expr(const Draws&, Terms&, const Call&)>;

OpDecl& declare_transform(Registry& registry, int64_t number, const char* name, const char* doc,
                          const Transform& transform) {
  return declare_random(registry, name, doc)
      .legacy(LegacyType::Random, number)
      .expression([transform](Terms& x, const Call& call) {
        const Draws draws(x, call);
        return draws.result(transform(draws, x, call));
      });
}

// `input` names the optional array, and is null if there is none.
OpDecl& declare_distribution(Registry& registry, int64_t number, const char* name, const char* doc, const char* input,
                             const Transform& transform) {
  OpDecl& op = declare_transform(registry, number, name, doc, transform)
                   .attributes({attr::integers("shape").iargs().optional()})
                   .sample({}, {{"shape", Axes{3, 5, 12}}})
                   .sample({}, {{"shape", Axes{7}}, {"dtype", DType::Float64}})
                   .sample({});
  return input == nullptr ? op : op.inputs({optional(input)}).sample({SampleInput{{5, 12}, 0.1, 0.9}});
}

Expr input_or(const Terms& x, const Call& call, const char* attribute) {
  return call.has_input(0) ? x[0] : call.parameter(attribute);
}

Expr positive(const Call& call, const char* name) {
  require(call.number(name) > 0, "attribute '{}': expected a number above 0, got {}", name, call.number(name));
  return call.parameter(name);
}

Expr trials(const Call& call) {
  require(call.integer("trials") >= 0, "attribute 'trials': expected 0 or more, got {}", call.integer("trials"));
  return Expr::parameter(call.integer("trials"));
}

void declare_gaussians(Registry& registry) {
  const auto declare = [&](int64_t number, const char* name, const char* doc, Expr (*standard)(const Draws&),
                           Expr (*finish)(const Expr&)) {
    declare_distribution(registry, number, name, doc, "means", [=](const Draws& draws, Terms& x, const Call& call) {
      return finish(standard(draws) * call.parameter("stddev") + input_or(x, call, "mean"));
    }).attributes({attr::number("mean", 0).targ(0), attr::number("stddev", 1).targ(1), attr::integer("seed", 0)});
  };
  const auto normal = [](const Draws& draws) { return draws.normal(); };
  const auto unchanged = [](const Expr& value) { return value; };
  declare(6, "distribution_gaussian", "Normal values. An input gives each element's mean.", normal, unchanged);
  declare(10, "distribution_lognormal", "The exponential of distribution_gaussian.", normal, exp);
  declare(
      11, "distribution_truncated", "distribution_gaussian, within two deviations of the mean.",
      [](const Draws& draws) { return draws.sample(Primitive::TruncatedNormalSample); }, unchanged);
}

// The trials are an extra axis of uniform draws, which is summed away.
Var binomial_by_trial(const Inputs& x, const Call& call) {
  const DType dtype = call.dtype_or("dtype", x[0] ? floating(x[0].dtype()) : DType::Float32);
  if (!x[0]) {
    return invoke_all(
               x.builder, "distribution_binomial_ex", {},
               {{"shape", call.get("shape")}, {"trials", call.get("trials")}, {"p", call.get("p")}, {"dtype", dtype}})
        .front();
  }
  const Dim count = product(x[0].shape());
  require(!call.has("trials") || call.size("trials") == count,
          "input 'probabilities': expected one for each of the {} trials, got the shape {}",
          call.get("trials").describe(), x[0].shape());
  const Var successes = invoke("distribution_bernoulli", {reshape(x[0], {count})},
                               {{"shape", joined(call.sizes("shape"), {count})}, {"dtype", DType::Bool}});
  return cast(invoke("reduce_sum", {successes}, {{"axes", -1}}), dtype);
}

void declare_counts(Registry& registry) {
  declare_distribution(registry, 7, "distribution_bernoulli",
                       "1 with probability p, and else 0. An input gives each element's p.", "probabilities",
                       [](const Draws& draws, Terms& x, const Call& call) {
                         return draws.bernoulli(call.has_input(0) ? x[0] : probability(call, "p"));
                       })
      .attributes({attr::number("p", 0.5).targ(0)});

  declare_random(registry, "distribution_binomial",
                 "The count of successes in some trials. An input gives each trial's p.")
      .legacy(LegacyType::Random, 8)
      .inputs({optional("probabilities")})
      .attributes({attr::integers("shape", Axes()).iargs(), attr::integer("trials").targ(0).optional(),
                   attr::number("p", 0.5).targ(1)})
      .composite(binomial_by_trial)
      .sample({}, {{"shape", Axes{5, 12}}, {"trials", 40}})
      .sample({SampleInput{{7}, 0.1, 0.9}}, {{"shape", Axes{5, 12}}});

  declare_distribution(registry, 9, "distribution_binomial_ex",
                       "The count of successes in some trials. An input gives each element's p.", "probabilities",
                       [](const Draws& draws, Terms& x, const Call& call) {
                         return draws.sample(Primitive::BinomialSample, trials(call),
                                             call.has_input(0) ? x[0] : probability(call, "p"));
                       })
      .attributes({attr::integer("trials", 1).targ(0), attr::number("p", 0.5).targ(1)});

  declare_distribution(registry, 15, "distribution_poisson",
                       "Poisson counts. With an input, no draw but Q(floor(x), rate), or 0 where x <= 0.", "x",
                       [](const Draws& draws, Terms& x, const Call& call) {
                         if (!call.has_input(0)) return draws.sample(Primitive::PoissonSample, positive(call, "rate"));
                         return select(x[0] <= 0, 0,
                                       Formula::apply(Primitive::UpperGamma, {floor(x[0]), positive(call, "rate")}));
                       })
      .attributes({attr::number("rate", 1).targ(0)});
}

void declare_waiting_times(Registry& registry) {
  declare_distribution(
      registry, 13, "distribution_exponential", "-log(u) / rate. With an input, no draw but max(x, 0) / rate.", "x",
      [](const Draws& draws, Terms& x, const Call& call) {
        return (call.has_input(0) ? max(to_floating(x[0]), 0) : draws.exponential()) / positive(call, "rate");
      })
      .attributes({attr::number("rate", 1).targ(0)});

  declare_distribution(registry, 14, "distribution_exponential_inverse",
                       "-log(1 - u) / rate. An input stands for the uniform draw u.", "u",
                       [](const Draws& draws, Terms& x, const Call& call) {
                         return -log1p(-(call.has_input(0) ? to_floating(x[0]) : draws.unit())) /
                                positive(call, "rate");
                       })
      .attributes({attr::number("rate", 1).targ(0)});

  declare_distribution(
      registry, 16, "distribution_gamma",
      "Gamma values of shape alpha and rate beta. With an input, no draw but P(alpha, beta x), or 0 where x <= 0.", "x",
      [](const Draws& draws, Terms& x, const Call& call) {
        const Expr alpha = positive(call, "alpha");
        if (!call.has_input(0)) return draws.sample(Primitive::GammaSample, alpha) / positive(call, "beta");
        return Formula::apply(Primitive::LowerGamma, {alpha, max(to_floating(x[0]), 0) * positive(call, "beta")});
      })
      .attributes({attr::number("alpha", 1).targ(0), attr::number("beta", 1).targ(1)});
}

Masking alpha_masking() {
  return {.draw =
              [](const Inputs& x, const Call& call) {
                const Var ones = full(x.builder, x[0].type(), 1);
                return cast(invoke("dropout_unscaled", {ones}, {{"p", call.get("p")}, {"seed", call.get("seed")}}),
                            DType::Bool);
              },
          .apply =
              [](const Inputs& x, const Var& keeps, const Call& call) {
                return Vars{select(keeps, x[0], number_like(x[0], call.scalar("alpha"))) * call.scalar("a") +
                            call.scalar("b")};
              }};
}

Masking merge_masking() {
  return {.draw =
              [](const Inputs& x, const Call& call) {
                const Vars marks = {full(x.builder, x[0].type(), 0), full(x.builder, x[1].type(), 1)};
                return cast(x.builder.call(call.op(), marks, call).front(), DType::Bool);
              },
          .apply = [](const Inputs& x, const Var& takes_y, const Call&) { return Vars{select(takes_y, x[1], x[0])}; }};
}

void declare_masks(Registry& registry) {
  const SampleInput block{{3, 5, 12}};
  const auto declare = [&](int64_t number, const char* name, const char* doc,
                           Expr (*apply)(const Expr& keeps, const Expr& x, const Call&)) -> OpDecl& {
    return declare_transform(registry, number, name, doc,
                             [apply](const Draws& draws, Terms& x, const Call& call) {
                               return apply(draws.unit() < probability(call, "p"), x[0], call);
                             })
        .inputs({{"x", TypeSet::Floating}})
        .attributes({attr::number("p").targ(0), attr::integer("seed", 0)})
        .sample({block}, {{"p", 0.6}});
  };
  declare(1, "dropout_unscaled", "x with probability p, and else 0.",
          [](const Expr& keeps, const Expr& x, const Call&) { return select(keeps, x, 0); })
      .masks(dropout_masking(false));
  declare(2, "dropout_inverted", "x / p with probability p, and else 0.",
          [](const Expr& keeps, const Expr& x, const Call& call) { return select(keeps, x / call.parameter("p"), 0); })
      .masks(dropout_masking(true));
  declare(12, "alpha_dropout", "a x + b with probability p, and else a alpha + b.",
          [](const Expr& keeps, const Expr& x, const Call& call) {
            return call.parameter("a") * select(keeps, x, call.parameter("alpha")) + call.parameter("b");
          })
      .attributes({attr::number("a", 1).targ(1), attr::number("b", 0).targ(2),
                   attr::number("alpha", -1.7580993408473766).targ(3)})
      .masks(alpha_masking());
  declare_transform(registry, 3, "probabilistic_merge", "y with probability threshold, and else x.",
                    [](const Draws& draws, Terms& x, const Call& call) {
                      return select(draws.bernoulli(call.parameter("threshold")), x[1], x[0]);
                    })
      .inputs({{"x", TypeSet::Floating}, {"y", TypeSet::Floating}})
      .attributes({attr::number("threshold").targ(0)})
      .masks(merge_masking())
      .sample({block, block}, {{"threshold", 0.3}});
}

Expr linspace(Terms& x, const Call& call) {
  x.stretch_to(call.sizes("shape"));
  const auto gaps = static_cast<double>(std::max<int64_t>(product(x.shape()).current() - 1, 1));
  const double step =
      call.number("step") != 0 ? call.number("step") : (call.number("high") - call.number("low")) / gaps;
  return cast(cast(x.position(), DType::Float64) * Expr::parameter(step) + call.parameter("low"), call.dtype("dtype"));
}

Var choice(const Inputs& x, const Call& call) {
  const Dim count = product(x[0].shape());
  call.expect_shape(1, x[0].shape());
  require(count > 0, "input 'values': expected something to choose from, got the shape {}", x[0].shape());
  const Dims shape = call.has("shape") ? call.sizes("shape") : x[0].shape();
  const Var bounds = invoke("running_sum", {cast(narrow(reshape(x[1], {count}), 0, 0, count - 1), DType::Float64)});
  const Var u =
      invoke_all(x.builder, "distribution_uniform", {}, {{"shape", product(shape)}, {"dtype", DType::Float64}}).front();
  const Var chosen = invoke("take", {reshape(x[0], {count}), reshape(invoke("searchsorted", {bounds, u}), shape)});
  return cast(chosen, call.dtype_or("dtype", chosen.dtype()));
}

}  // namespace

void declare_nd4j_distributions(Registry& registry) {
  declare_distribution(registry, 0, "distribution_uniform", "Uniform values from low up to, but not including, high.",
                       nullptr,
                       [](const Draws& draws, Terms&, const Call& call) {
                         return draws.uniform(call.parameter("low"), call.parameter("high"));
                       })
      .attributes({attr::number("low", 0).targ(0), attr::number("high", 1).targ(1)});
  declare_gaussians(registry);
  declare_counts(registry);
  declare_waiting_times(registry);
  declare_masks(registry);

  registry
      .declare(
          "linspace_random",
          "low + i step, in C order. With a step of 0, even spacing from low to high. Despite ND4J's name, nothing "
          "is drawn.")
      .legacy(LegacyType::Random, 4)
      .attributes({attr::integers("shape").iargs(), attr::number("low").targ(0), attr::number("high", 0).targ(1),
                   attr::number("step", 0).targ(2), attr::dtype("dtype", DType::Float32).darg(0)})
      .expression(linspace)
      .sample({}, {{"shape", Axes{3, 12}}, {"low", -1}, {"high", 2}});

  declare_random(registry, "choice",
                 "Values picked with the given probabilities, of which the last takes what is left over. The shape is "
                 "theirs unless set.")
      .legacy(LegacyType::Random, 5)
      .inputs({{"values", TypeSet::Any}, {"probabilities", TypeSet::Floating, Arity::One}})
      .attributes({attr::integers("shape").iargs().optional()})
      .composite(choice)
      .sample({SampleInput{{5}}, SampleInput{{5}, 0.1, 0.2, DType::Float32}}, {{"shape", Axes{3, 12}}});
}

}  // namespace ndg::core
