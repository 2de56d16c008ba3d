// DL4J's dropouts and weight noise, and the random slopes of its RReLU. They act only in training.
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

enum Kind : uint8_t {
  Dropout,
  Spatial,
  Alpha,
  DropConnect,
  GaussianDropout,
  GaussianNoise,
  Add,
  Multiply,
  RandomSlope
};

Kind kind_of(const Call& call) {
  return static_cast<Kind>(call.choice("kind", {"dropout", "spatial_dropout", "alpha_dropout", "drop_connect",
                                                "gaussian_dropout", "gaussian_noise", "add", "multiply", "rrelu"}));
}

Var level_of(const Inputs& x, const Call& call, DType dtype) {
  return x[1] ? cast(x[1], dtype) : full(x.builder, {dtype, {}}, call.scalar("level"));
}

Var draw(const Inputs& x, const Call& call) {
  const size_t distribution = call.choice("distribution", {"uniform", "binomial", "normal", "lognormal", "truncated"});
  if (!call.flag("training_mode")) return full(x.builder, {DType::Bool, {}}, 1);
  const Kind kind = kind_of(call);
  const DType dtype = compute_type(x[0].dtype());
  Dims shape = x[0].shape();
  for (size_t axis = 2; kind == Spatial && axis < shape.size(); ++axis) shape[axis] = 1;
  const auto sample = [&](const char* op, NamedAttributes attributes = {}) {
    attributes.insert(attributes.end(), {{"shape", shape}, {"dtype", dtype}});
    return invoke_all(x.builder, op, {}, attributes).front();
  };
  if (kind <= DropConnect) return invoke("less", {sample("distribution_uniform"), level_of(x, call, dtype)});
  if (kind <= GaussianNoise) return sample("distribution_gaussian");
  const double a = call.number("a");
  const double b = call.number("b");
  if (distribution == 0) return sample("distribution_uniform") * (b - a) + a;
  if (distribution == 1) return sample("distribution_binomial_ex", {{"trials", Scalar(a).to_int64()}, {"p", b}});
  constexpr std::array kBells = {"distribution_gaussian", "distribution_lognormal", "distribution_truncated"};
  return sample(kBells.at(distribution - 2), {{"mean", a}, {"stddev", b}});
}

// A dropped element takes SELU's lowest value, and the rest keeps the mean and the variance as they were.
Expr alpha_dropout(Terms& t) {
  const Expr p = t[2];
  const Expr lowest = t[3];
  return (select(t[1], t[0], lowest) - (1 - p) * lowest) / sqrt(p + lowest * lowest * p * (1 - p));
}

Var with_noise(const Var& x, const Var& drawn, const Var& level, const Call& call) {
  const Vars terms = {x, drawn, level};
  switch (kind_of(call)) {
    case Dropout:
    case Spatial: return compute("dropout", terms, [](Terms& t) { return select(t[1], t[0] * (1 / t[2]), 0); });
    case Alpha:
      return compute("alpha dropout", {x, drawn, level, number_like(level, call.scalar("a"))},
                     [](Terms& t) { return alpha_dropout(t); });
    case DropConnect: return select(drawn, x, number_like(x, 0));
    case GaussianDropout:
      return compute("Gaussian dropout", terms, [](Terms& t) { return t[0] * (1 + t[1] * sqrt(t[2] / (1 - t[2]))); });
    case GaussianNoise: return x + drawn * level;
    case Add: return x + drawn;
    case Multiply: return x * drawn;
    case RandomSlope: break;
  }
  return compute("RReLU", {x, drawn}, [](Terms& t) { return select(t[0] < 0, t[0] * t[1], t[0]); });
}

// Outside training, DL4J's RReLU is a ReLU whose cutoff is its mean slope.
Vars apply(const Inputs& x, const Var& drawn, const Call& call) {
  if (call.flag("training_mode"))
    return {cast(with_noise(x[0], drawn, level_of(x, call, compute_type(x[0].dtype())), call), x[0].dtype())};
  if (kind_of(call) != RandomSlope) return {x[0]};
  return {invoke("relu", {x[0]}, {{"cutoff", (call.number("a") + call.number("b")) / 2}})};
}

}  // namespace

void declare_noise(Registry& registry) {
  const SampleInput block{{3, 5, 12}};
  registry
      .declare("Noise",
               "In training, x with noise of some kind. The level is the chance to keep an element, or a Gaussian's "
               "rate or deviation. The last three kinds draw from a distribution with the parameters a and b.")
      .inputs({real("x"), optional("scheduled_level", TypeSet::Floating)})
      .attributes({attr::text("kind", "dropout"), attr::number("level", 0.5), attr::text("distribution", "uniform"),
                   attr::number("a", 0), attr::number("b", 1), attr::flag("training_mode")})
      .composite([](const Inputs& x, const Call& call) { return apply(x, draw(x, call), call); })
      .masks({draw, apply})
      .sample({block})
      .sample({block}, {{"kind", "spatial_dropout"}, {"training_mode", true}})
      .sample({block}, {{"kind", "multiply"}, {"distribution", "normal"}, {"training_mode", true}});
}

}  // namespace ndg::core::dl4j
