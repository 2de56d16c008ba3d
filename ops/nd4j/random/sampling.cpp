// The declarable random ops. They take a result's shape as their first input.
#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/binding.h"
#include "ops/nd4j/random/draws.h"

namespace ndg::core {
namespace {

AttributeSpec shape_input() { return attr::integers("shape").or_input(0); }
AttributeSpec seed_at(int position) { return attr::integer("seed", 0).iarg(position); }

// Declares a second name for a numbered transform, whose attributes it shares.
OpDecl& declare_alias(Registry& registry, const char* name, const char* transform,
                      std::initializer_list<AttributeSpec> parameters) {
  return declare_random(registry, name,
                        fmt::format("{}, with the shape as an input or an attribute.", transform).c_str())
      .attributes({shape_input()})
      .attributes(parameters)
      .composite([transform](const Inputs& x, const Call& call) {
        NamedAttributes attributes;
        for (const AttributeSpec& spec : call.op().attribute_specs)
          attributes.emplace_back(spec.name, call.get(spec.name));
        return invoke_all(x.builder, transform, {}, attributes);
      })
      .sample({}, {{"shape", Axes{3, 5, 12}}});
}

// Each element of "sample_shape" holds one value for each of the parameters' elements.
Draws draws_for_each_parameter(Terms& x, const Call& call) {
  x.stretch_to(joined(call.sizes("sample_shape"), x.shape()));
  return {x, call};
}

Expr dropout(Terms& x, const Call& call) {
  const Expr p = probability(call, "p");
  const Draws draws(x, call);
  // ND4J's dropout alone seeds its generator this way.
  if (draws.generator() == Generator::Nd4j && call.integer("seed") != 0) {
    x.use_draw({Generator::Nd4j, 3019, static_cast<uint64_t>(call.integer("seed"))});
  }
  const Dims noise = call.has("noise_shape") ? call.sizes("noise_shape") : x.shape();
  require(broadcast(noise, x.shape()) == x.shape(),
          "attribute 'noise_shape': expected a shape that broadcasts to {}, got {}", x.shape(), noise);
  AxisSet varying;
  for (size_t axis = 0; axis < noise.size(); ++axis) varying[x.shape().size() - noise.size() + axis] = noise[axis] != 1;
  return draws.result(select(draws.unit(varying) < p, x[0] / p, 0));
}

Var uniform_units(Builder& builder, const Dims& shape, const Call& call) {
  return invoke_all(builder, "randomuniform", {},
                    {{"shape", shape}, {"dtype", DType::Float64}, {"seed", call.get("seed")}})
      .front();
}

Var multinomial(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const bool by_rows = checked_axis(call.integer("batch_axis"), 2, "batch_axis") == 0;
  const Var logits = cast(by_rows ? x[0] : transpose_matrices(x[0]), DType::Float64);
  const Dim classes = logits.size(1);
  require(classes > 0, "input 'logits': expected some classes, got the shape {}", x[0].shape());
  const Var bounds = invoke("running_sum", {invoke("softmax", {logits})});
  const Var targets =
      uniform_units(x.builder, {logits.size(0), call.size("samples")}, call) * narrow(bounds, 1, classes - 1, 1);
  const Var chosen = cast(invoke("searchsorted", {narrow(bounds, 1, 0, classes - 1), targets}), call.dtype("dtype"));
  return by_rows ? chosen : transpose_matrices(chosen);
}

Var crop(const Inputs& x, const Call& call) {
  const Dims& shape = call.sizes("shape");
  require(std::ssize(shape) == x[0].rank() &&
              std::ranges::equal(shape, x[0].shape(),
                                 [](const Dim& part, const Dim& whole) { return part >= 0 && part <= whole; }),
          "attribute 'shape': expected one that fits inside {}, got {}", x[0].shape(), shape);
  const Var units = uniform_units(x.builder, {x[0].rank()}, call);
  Var result = x[0];
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    const int64_t slack = (result.size(axis) - shape[axis]).value();
    if (slack == 0) continue;
    const Var start = cast(pick(units, 0, axis) * (slack + 1), DType::Int64);
    result = invoke("take", {result, count_to(x.builder, shape[axis]) + start}, {{"axis", axis}});
  }
  return result;
}

void declare_distributions(Registry& registry) {
  registry
      .declare("randomuniform",
               "Uniform values from low up to, but not including, high. The bounds may be inputs, and the dtype an "
               "integer type.")
      .behaves(Behaviour::Random)
      .inputs({optional("low_array"), optional("high_array")})
      .attributes({shape_input(), attr::number("low", 0).targ(0), attr::number("high", 1).targ(1),
                   attr::dtype("dtype").darg(0).iarg(0).optional(), seed_at(1)})
      .expression([](Terms& x, const Call& call) {
        return Draws(x, call).uniform(call.has_input(0) ? x[0] : call.parameter("low"),
                                      call.has_input(1) ? x[1] : call.parameter("high"));
      })
      .sample({}, {{"shape", Axes{3, 5, 12}}, {"dtype", DType::BFloat16}})
      .sample({}, {{"shape", Axes{37}}, {"low", -5}, {"high", 5}, {"dtype", DType::Int32}, {"seed", 7}})
      .sample({SampleInput{{}, 0, 1}, SampleInput{{}, 2, 3}}, {{"shape", Axes{37}}});

  declare_alias(registry, "random_normal", "distribution_gaussian",
                {attr::number("mean", 0).targ(0), attr::number("stddev", 1).targ(1)})
      .also({"randomnormal"});
  declare_alias(registry, "random_bernoulli", "distribution_bernoulli", {attr::number("p", 0.5).targ(0)});
  declare_alias(registry, "random_exponential", "distribution_exponential", {attr::number("rate", 1).targ(0)});

  declare_random(registry, "random_gamma",
                 "Gamma values of shape alpha and rate beta, as [sample_shape..., their shape...]. An alpha of 0 or "
                 "less gives NaN.")
      .inputs({"alpha", optional("beta")})
      .attributes({attr::integers("sample_shape").or_input(0), seed_at(0)})
      .expression([](Terms& x, const Call& call) {
        const Draws draws = draws_for_each_parameter(x, call);
        const Expr value = draws.sample(Primitive::GammaSample, x[0]);
        return draws.result(call.has_input(1) ? value / x[1] : value);
      })
      .sample({SampleInput{{5, 1}, 1, 9}, SampleInput{{12}, 1, 3}}, {{"sample_shape", Axes{3}}});

  declare_random(registry, "random_poisson",
                 "Poisson counts, as [sample_shape..., the rates' shape...]. A negative rate gives NaN.")
      .inputs({"rates"})
      .attributes({attr::integers("sample_shape").or_input(0), seed_at(0)})
      .expression([](Terms& x, const Call& call) {
        const Draws draws = draws_for_each_parameter(x, call);
        return draws.result(draws.sample(Primitive::PoissonSample, x[0]));
      })
      .sample({SampleInput{{12}, 0, 90}}, {{"sample_shape", Axes{3, 5}}});
}

constexpr Device kHost = Device::cpu();

void declare_seeds(Registry& registry) {
  registry.declare("set_seed", "Restarts the process's random stream, and gives 0.")
      .attributes({attr::integer("seed").iarg(0).or_input(0)})
      .irregular_nd4j([](Nd4jCall& call) {
        if (!call.iargs.empty()) call.inputs.clear();
      })
      .behaves(Behaviour::Effect)
      .kernel({.infer = [](const Call&) { return Types{{DType::Float32, {}}}; },
               .run =
                   [](const Operands& on, const Call& call) {
                     set_seed(call.integer("seed"), current_generator());
                     fill(kHost, on.outputs[0], 0);
                   },
               .is_host_work = true})
      .sample({}, {{"seed", 5}});
  registry.declare("get_seed", "The seed of the process's random stream.")
      .behaves(Behaviour::Effect)
      .kernel({.infer = [](const Call&) { return Types{{DType::Int64, {}}}; },
               .run = [](const Operands& on,
                         const Call&) { fill(kHost, on.outputs[0], static_cast<int64_t>(current_seed())); },
               .is_host_work = true})
      .sample({});
}

}  // namespace

void declare_nd4j_sampling(Registry& registry) {
  declare_distributions(registry);

  declare_random(
      registry, "dropout",
      "x / p with probability p, and else 0. Elements share their fate along the axes where noise_shape is 1.")
      .inputs({{"x", TypeSet::Floating}})
      .attributes({attr::number("p").targ(0), attr::integers("noise_shape").or_input(1).optional(), seed_at(0)})
      .expression(dropout)
      .masks(dropout_masking(true))
      .sample({SampleInput{{3, 5, 12}}}, {{"p", 0.6}})
      .sample({SampleInput{{3, 5, 12}}}, {{"p", 0.6}, {"noise_shape", Axes{5, 1}}});

  registry
      .declare("random_multinomial",
               "Class numbers drawn from each example's logits. They take the place of the classes' axis.")
      .behaves(Behaviour::Random)
      .inputs({{"logits", TypeSet::Floating}})
      .attributes({attr::integer("samples").or_input(1), attr::integer("batch_axis", -1).iarg(0),
                   attr::dtype("dtype", DType::Int64).darg(0).iarg(1), attr::integer("seed", 0)})
      .composite(multinomial)
      .sample({SampleInput{{5, 12}}}, {{"samples", 7}, {"batch_axis", 0}})
      .sample({SampleInput{{5, 12}}}, {{"samples", 7}});

  registry.declare("random_permutation", "0, 1, ..., count - 1 in a random order.")
      .not_in_nd4j()
      .behaves(Behaviour::Random)
      .attributes({attr::integer("count")})
      .expression([](Terms& x, const Call& call) {
        x.stretch_to({call.size("count")});
        return Formula::draw(Primitive::Shuffled, DType::Int64, {x.position(), x.number(call.size("count"))});
      })
      .sample({}, {{"count", 300}});

  registry.declare("random_shuffle", "x in a random order along its first axis.")
      .behaves(Behaviour::Random)
      .inputs({{"x", TypeSet::Any}})
      .composite([](const Inputs& x, const Call&) {
        if (x[0].rank() == 0) return x[0];
        return invoke("take",
                      {x[0], invoke_all(x.builder, "random_permutation", {}, {{"count", x[0].size(0)}}).front()});
      })
      .sample({SampleInput{{12, 5}}})
      .sample({SampleInput{{}}});

  registry.declare("random_crop", "A block of x of the given shape, from a random position.")
      .behaves(Behaviour::Random)
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("shape").or_input(1), seed_at(0)})
      .composite(crop)
      .sample({SampleInput{{3, 5, 12}}}, {{"shape", Axes{3, 2, 7}}});
  declare_seeds(registry);
}

}  // namespace ndg::core
