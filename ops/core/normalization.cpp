#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/row_mean.h"

namespace ndg::core {
namespace {

// The input less its row's largest element, so that no exponential overflows.
Expr shifted_logits(Terms& x, const Call& call) {
  const int64_t axis = checked_axis(call.integer("axis"), std::max<int64_t>(x.rank(), 1));
  x.reduce_over(AxisSet().set(axis));
  const Expr logits = to_floating(x[0]);
  return logits - row_max(logits);
}

OpDecl& declare_softmax(Registry& registry, const char* name, const char* doc, Expr (*formula)(const Expr& shifted)) {
  return registry.declare(name, doc)
      .inputs({"x"})
      .attributes({attr::integer("axis", -1).iarg(0)})
      .expression([formula](Terms& x, const Call& call) {
        return cast(formula(shifted_logits(x, call)), floating(x[0].dtype()));
      })
      .sample({SampleInput{{3, 5, 20}}})
      .sample({SampleInput{{3, 5, 20}}}, {{"axis", 1}})
      .sample({SampleInput{{}}});
}

Expr normalize(Terms& x, const Call& call) {
  x.reduce_over(chosen_axes(call, x.rank()));
  const Expr value = to_floating(x[0]);
  const Expr count = Terms::number(x.row_length());
  const Expr deviation = value - row_mean(x, value);
  const Expr spread = row_sum(deviation * deviation) / count + call.parameter("epsilon");
  return cast(deviation * select(spread == 0, 0, 1 / sqrt(spread)), value.dtype());
}

Expr normalize_trailing(Terms& x, const Call& call, bool centres) {
  for (size_t input = 1; input < x.size(); ++input) {
    if (call.has_input(input)) call.expect_broadcast_to(input, call.input(0).shape);
  }
  x.reduce_over(checked_axes(all_axes(x.rank()), x.rank()) & AxisSet().set()
                                                                 << checked_axis(call.integer("axis"), x.rank()));
  const Expr value = cast(x[0], compute_type(x[0].dtype()));
  const Expr count = Terms::number(x.row_length());
  const Expr deviation = centres ? value - row_mean(x, value) : value;
  Expr result = deviation * (1 / sqrt(row_sum(deviation * deviation) / count + call.parameter("epsilon")));
  if (call.has_input(1)) result = result * x[1];
  if (call.has_input(2)) result = result + x[2];
  return cast(result, call.common_dtype());
}

OpDecl& declare_trailing_norm(Registry& registry, const char* name, const char* formula, bool centres) {
  return registry.declare(name, fmt::format("{}, over the axes from axis on.", formula))
      .not_in_nd4j()
      .inputs({{"x", TypeSet::Floating}, optional("gain", TypeSet::Floating), optional("bias", TypeSet::Floating)})
      .attributes({attr::integer("axis", -1), attr::number("epsilon", 1e-5)})
      .expression([centres](Terms& x, const Call& call) { return normalize_trailing(x, call, centres); })
      .sample({SampleInput{{3, 5, 20}}, SampleInput{{20}}, SampleInput{{20}}})
      .sample({SampleInput{{3, 5, 20}}}, {{"axis", 1}});
}

Var layer_norm(const Inputs& x, const Call& call) {
  const int64_t axis = checked_axis(call.flag("channels_first") && x[0].rank() > 1 ? 1 : -1, x[0].rank());
  const auto per_channel = [&](size_t input) {
    call.expect_shape(input, {x[0].size(axis)});
    return along_axis(x[input], axis, x[0].rank());
  };
  const Var scaled = invoke("normalize", {x[0]}, {{"axes", call.get("axes")}}) * per_channel(1);
  return x[2] ? scaled + per_channel(2) : scaled;
}

Var batchnorm(const Inputs& x, const Call& call) {
  const AxisSet axes = checked_axes(call.integers("axes"), x[0].rank());
  Dims shape = x[0].shape();
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if (!axes[axis]) shape[axis] = 1;
  }
  const auto per_channel = [&](size_t input) {
    call.expect_shape(input, x[input].rank() == 1 && axes.count() == 1 ? Dims{product(shape)} : shape);
    return reshape(cast(x[input], compute_type(x[input].dtype())), shape);
  };
  Var scale = invoke("rsqrt", {per_channel(2) + call.scalar("epsilon")});
  if (x[3]) scale = scale * per_channel(3);
  const Var scaled = (x[0] - per_channel(1)) * scale;
  return cast(x[4] ? scaled + per_channel(4) : scaled, call.common_dtype());
}

// ND4J passes beta in gamma's place when there is no gamma.
void place_gamma_and_beta(Nd4jCall& call) {
  if (call.iargs.size() < 2) return;
  const bool scales = call.iargs[0] != 0;
  const bool offsets = call.iargs[1] != 0;
  const size_t expected = 3 + (scales ? 1 : 0) + (offsets ? 1 : 0);
  require(call.inputs.size() >= expected, "expected {} inputs, got {}", expected, call.inputs.size());
  call.inputs.resize(expected);
  if (!scales) call.inputs.insert(call.inputs.begin() + 3, kAbsent);
}

Var local_response(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  require(call.integer("radius") >= 0, "attribute 'radius': expected 0 or more, got {}", call.size("radius"));
  const Dim channels = x[0].size(-1);
  const int64_t radius = min(call.size("radius"), channels).value();
  const Var squares =
      pad_axis(invoke("square", {cast(x[0], compute_type(x[0].dtype()))}), x[0].rank() - 1, radius, radius);
  Vars neighbours;
  for (int64_t start = 0; start <= 2 * radius; ++start) neighbours.push_back(narrow(squares, -1, start, channels));
  const Var base = invoke("mergeadd", neighbours) * call.scalar("alpha") + call.scalar("bias");
  return cast(x[0] * invoke("pow", {base}, {{"scalar", -call.number("beta")}}), x[0].dtype());
}

Vars fused_batch_norm(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const int64_t axis = call.flag("channels_first") ? 1 : x[0].rank() - 1;
  Axes others = all_axes(x[0].rank());
  others.erase(others.begin() + axis);
  const bool is_training = call.flag("training");
  require(is_training || (x[3] && x[4]), "input 'mean' or 'variance' is missing");
  for (size_t input = 1; input < (is_training ? 3 : 5); ++input) call.expect_shape(input, {x[0].size(axis)});
  const Var mean = is_training ? reduce("reduce_mean", x[0], others) : x[3];
  const Var variance = is_training ? reduce("reduce_variance", x[0], others) : x[4];
  const auto spread = [&](const Var& vector) { return along_axis(vector, axis, x[0].rank()); };
  const Var scale = x[1] * invoke("rsqrt", {variance + call.scalar("epsilon")});
  const Var y = cast((x[0] - spread(mean)) * spread(scale) + spread(x[2]), x[0].dtype());
  if (!is_training) return {y, mean, variance};
  const Dim count = product(with_ones_at(x[0].shape(), AxisSet().set(axis)));
  const Var correction =
      invoke("realdiv", {cast(size_value(x.builder, count), DType::Float64), size_value(x.builder, max(count - 1, 1))});
  return {y, mean, variance * cast(correction, variance.dtype())};
}

void declare_tensorflow_forms(Registry& registry) {
  constexpr TypeSet kFloating = TypeSet::Floating;
  registry
      .declare("lrn", "x / (bias + alpha s)^beta, where s is the sum of squares within a radius along the last axis.")
      .also({"local_response_normalization"})
      .inputs({{"x", kFloating}})
      .attributes({attr::integer("radius", 5).iarg(0), attr::number("bias", 1).targ(0),
                   attr::number("alpha", 1).targ(1), attr::number("beta", 0.5).targ(2)})
      .composite(local_response)
      .sample({SampleInput{{2, 3, 4, 12}}}, {{"radius", 2}});

  const SampleInput vector{{4}, 0.5, 2};
  registry
      .declare(
          "fused_batch_norm",
          "Batch normalisation, and the mean and variance. In training those are the batch's, and the variance that "
          "is given back is divided by n - 1.")
      .inputs({{"x", kFloating},
               {"scale", kFloating},
               {"offset", kFloating},
               optional("mean", kFloating),
               optional("variance", kFloating)})
      .attributes(
          {attr::flag("channels_first").iarg(0), attr::flag("training").iarg(1), attr::number("epsilon", 1e-3).targ(0)})
      .composite(fused_batch_norm)
      .batch_norm()
      .sample({SampleInput{{2, 4, 3, 5}}, vector, vector, vector, vector}, {{"channels_first", true}})
      .sample({SampleInput{{2, 3, 5, 4}}, vector, vector}, {{"training", true}});
}

}  // namespace

void declare_normalization(Registry& registry) {
  declare_tensorflow_forms(registry);
  declare_softmax(registry, "softmax", "e^x, scaled to sum to 1 along an axis.",
                  [](const Expr& shifted) {
                    const Expr weight = exp(shifted);
                    return weight * (1 / row_sum(weight));
                  })
      .gradient(rules::softmax)
      .known_as(ops::softmax);
  // The largest element's 1 is kept out of the sum, or a probability near 1 would have the logarithm 0.
  declare_softmax(registry, "log_softmax", "The logarithm of softmax.", [](const Expr& shifted) {
    const Expr is_largest = shifted == 0;
    const Expr ties = row_sum(cast(is_largest, compute_type(shifted.dtype()))) - 1;
    return shifted - log1p(row_sum(select(is_largest, 0, exp(shifted))) + ties);
  }).known_as(ops::log_softmax);

  registry
      .declare(
          "normalize",
          "(x - mean) / sqrt(variance + epsilon) over some axes, or 0 where the divisor is. ND4J's name for it has "
          "no epsilon.")
      .also({"standardize"})
      .saved_as("standardize")
      .inputs({"x"})
      .attributes({attr::integers("axes").iargs().or_input(1).optional(), attr::number("epsilon", 0.0)})
      .expression(normalize)
      .known_as(ops::normalize)
      .sample({SampleInput{{3, 5, 20}}}, {{"axes", Axes{2}}, {"epsilon", 1e-3}})
      .sample({SampleInput{{3, 5, 20}}}, {{"axes", Axes{0, 1}}});

  declare_trailing_norm(registry, "layer_normalization", "gain (x - mean) / sqrt(variance + epsilon) + bias", true)
      .known_as(ops::layer_norm);
  declare_trailing_norm(registry, "rms_normalization", "gain x / sqrt(mean(x^2) + epsilon) + bias", false)
      .known_as(ops::rms_norm);

  registry
      .declare("layer_norm",
               "standardize over some axes, then a gain and a bias for each channel. As in ND4J, there is no epsilon.")
      .inputs({{"x", TypeSet::Floating}, {"gain", TypeSet::Floating}, optional("bias", TypeSet::Floating)})
      .attributes({attr::integers("axes").iargs().optional(), attr::flag("channels_first", true).barg(0)})
      .composite(layer_norm)
      .sample({SampleInput{{3, 5, 20}}, SampleInput{{20}}, SampleInput{{20}}},
              {{"axes", Axes{2}}, {"channels_first", false}})
      .sample({SampleInput{{3, 5, 20}}, SampleInput{{5}}}, {{"axes", Axes{1, 2}}});

  registry
      .declare("batchnorm",
               "gamma (x - mean) / sqrt(variance + epsilon) + beta, where the four have a value for each place along "
               "the axes.")
      .inputs({{"x", TypeSet::Floating},
               {"mean", TypeSet::Floating},
               {"variance", TypeSet::Floating},
               optional("gamma", TypeSet::Floating),
               optional("beta", TypeSet::Floating)})
      .attributes({attr::integers("axes", -1).iargs(2), attr::number("epsilon", 1e-5).targ(0)})
      .irregular_nd4j(place_gamma_and_beta)
      .irregular_saving([](Nd4jEncoding& call, const Node&) {
        const std::vector<bool> is_given = call.drop_absent(3, 2);
        call.iargs.resize(std::max<size_t>(call.iargs.size(), 2));
        std::ranges::copy(is_given, call.iargs.begin());
      })
      .composite(batchnorm)
      .batch_norm()
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{5}}, SampleInput{{5}, 0.5, 2}, SampleInput{{5}}, SampleInput{{5}}},
              {{"axes", 1}})
      .sample({SampleInput{{3, 12}}, SampleInput{{12}}, SampleInput{{12}, 0.5, 2}, std::nullopt, SampleInput{{12}}});
}

}  // namespace ndg::core
