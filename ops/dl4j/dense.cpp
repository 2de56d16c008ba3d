// The layers that work on the features of each example or time step: dense, embedding and normalising ones.
#include <numbers>

#include "ops/axes.h"
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

constexpr double kLeastDeviation = 1e-5;

// A sequence is multiplied in time-major order, in which recurrent layers leave it.
Var dense(const Inputs& x, const Call& call) {
  const bool over_time = call.flag("over_time");
  call.expect_rank(0, over_time ? 3 : 2);
  call.expect_rank(1, 2);
  const Axes order = !over_time ? Axes{0, 1} : call.flag("channels_last") ? Axes{1, 0, 2} : Axes{2, 0, 1};
  const Var rows = over_time ? permute(x[0], order) : x[0];
  require(rows.size(-1) == x[1].size(0), "input 'x': expected {} features, got {} in the shape {}", x[1].size(0),
          rows.size(-1), x[0].shape());
  Var y = matmul(rows, x[1]);
  if (x[3]) y = invoke("normalize", {y}, {{"axes", -1}}) * x[3];
  if (x[2]) y = y + x[2];
  return over_time ? permute(y, inverse_order(order)) : y;
}

Var embedding(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank(1, 2);
  Var ids = x[0];
  const bool over_time = call.flag("over_time");
  if (over_time && ids.rank() == 1) ids = expand(ids, 1);
  if (ids.rank() == (over_time ? 3 : 2) && ids.size(1) == 1) ids = pick(ids, 1, 0);
  require(ids.rank() == (over_time ? 2 : 1), "input 'ids': expected the shape {}, got {}",
          over_time ? "[batch, time] or [batch, 1, time]" : "[batch] or [batch, 1]", x[0].shape());
  // `take` would count a negative id from the end. This makes it one that is out of range, as it does a NaN.
  const Var rows = size_value(x.builder, x[1].size(0));
  ids = compute("ids", {ids, rows}, [](Terms& t) {
    const Expr id = cast(t[0], DType::Int64);
    return select(t[0] >= 0, id, min(id, -1) - t[1]);
  });
  Var y = take(x[1], ids, 0);
  if (x[2]) y = y + x[2];
  return over_time && !call.flag("channels_last") ? permute(y, {0, 2, 1}) : y;
}

Vars batch_norm(const Inputs& x, const Call& call) {
  constexpr double kLogOfHundred = 2 * std::numbers::ln10;
  call.expect_rank_from(0, 2);
  const bool is_logarithm = call.flag("log_deviation");
  const Var variance = is_logarithm ? invoke("exp", {cast(x[2], compute_type(x[2].dtype())) * kLogOfHundred}) : x[2];
  Vars results = invoke_all(x.builder, "batch_normalization", {x[0], x[1], variance, x[3], x[4]},
                            {{"axes", channel_axis(call)},
                             {"epsilon", call.get("epsilon")},
                             {"momentum", call.get("decay")},
                             {"training_mode", call.get("training_mode")}});
  results[0] = cast(results[0], x[0].dtype());
  if (is_logarithm && results.size() > 2)
    results[2] = cast(invoke("log", {results[2]}) * (1 / kLogOfHundred), x[2].dtype());
  return results;
}

Var rescale(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  const int64_t axis = std::min<int64_t>(x[0].rank() - 1, 1);
  const Dim count = product(x[1].shape());
  require(count == 1 || count == x[0].size(axis), "expected {} features on axis {}, as the normalizer has, got {}",
          count, axis, x[0].shape());
  const auto per_feature = [&](size_t input) { return along_axis(flat(x[input]), axis, x[0].rank()); };
  const double low = call.number("low");
  const double width = call.number("high") - low;
  if (call.flag("inverse")) return cast((x[0] + -low) * (1 / width) * per_feature(2) + per_feature(1), x[0].dtype());
  const Var scaled = (x[0] - per_feature(1)) / per_feature(2);
  return cast(low == 0 && width == 1 ? scaled : scaled * width + low, x[0].dtype());
}

Var standardize_columns(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  Var centred = call.flag("centres") ? x[0] - reduce("reduce_mean", x[0], {0}) : x[0];
  if (!call.flag("scales")) return centred;
  return centred / (invoke("reduce_stdev", {x[0]}, {{"axes", 0}, {"bias_corrected", true}}) + kLeastDeviation);
}

Var l2_normalize(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  Axes axes = call.integers("axes");
  for (int64_t axis = 1; call.sizes("axes").empty() && axis < x[0].rank(); ++axis) axes.push_back(axis);
  return x[0] / invoke("max_scalar", {reduce("reduce_norm2", x[0], axes, true)}, {{"scalar", call.get("epsilon")}});
}

Var l2_distance(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  call.expect_shape(1, x[0].shape());
  const Var rows = reshape(x[0] - x[1], {x[0].size(0), product(slice(x[0].shape(), 1, x[0].rank()))});
  return reduce("reduce_norm2", rows, {1}, true);
}

}  // namespace

void declare_dense(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const AttributeSpec channels_last = attr::flag("channels_last");
  const SampleInput rows{{3, 5}};
  const SampleInput sequences{{3, 5, 2}};
  const SampleInput matrix{{5, 4}, -1, 1};
  const SampleInput units{{4}};
  const SampleInput channels{{5}};
  const SampleInput positive{{5}, 0.5, 1};
  registry.declare("Dense", "x weights + bias, for each example or time step. A gain comes after a layer norm.")
      .inputs({real("x"), real("weights"), optional("bias", kReal), optional("gain", kReal)})
      .attributes({attr::flag("over_time"), channels_last})
      .composite(dense)
      .sample({rows, matrix, units, units})
      .sample({sequences, matrix, units}, {{"over_time", true}});
  registry.declare("Embedding", "The row of the weights for each id, plus a bias.")
      .inputs({"ids", real("weights"), optional("bias", kReal)})
      .attributes({attr::flag("over_time"), channels_last})
      .composite(embedding)
      .sample({SampleInput{{3, 1}, 0, 5, DType::Int32}, matrix, units})
      .sample({SampleInput{{3, 1, 6}, 0, 5, DType::Int32}, matrix}, {{"over_time", true}});
  registry
      .declare("BatchNorm", "batch_normalization over the channels. The spread is a variance, or log10 of its root.")
      .inputs({real("x"), real("mean"), real("spread"), optional("gamma", kReal), optional("beta", kReal)})
      .attributes({channels_last, attr::flag("log_deviation"), attr::number("epsilon", 1e-5),
                   attr::number("decay", 0.9), attr::flag("training_mode")})
      .updates({{1, 1}, {2, 2}})
      .composite(batch_norm)
      .batch_norm()
      .sample({sequences, channels, positive, channels, channels})
      .sample({sequences, channels, positive}, {{"log_deviation", true}, {"training_mode", true}});
  registry.declare("Rescale", "(x - offset) / range along axis 1, moved to go from low to high; or the inverse.")
      .inputs({real("x"), real("offset"), real("range")})
      .attributes({attr::number("low", 0), attr::number("high", 1), attr::flag("inverse")})
      .composite(rescale)
      .sample({sequences, channels, positive}, {{"low", -1}})
      .sample({rows, channels, positive}, {{"inverse", true}});
  registry.declare("StandardizeColumns", "Each column less its mean in the batch, or over its deviation, or both.")
      .inputs({real("x")})
      .attributes({attr::flag("centres", true), attr::flag("scales", true)})
      .composite(standardize_columns)
      .sample({SampleInput{{9, 5}}});
  registry.declare("L2Normalize", "x over its Euclidean norm along some axes, or else that of each example.")
      .inputs({real("x")})
      .attributes({attr::integers("axes", Axes()), attr::number("epsilon", 1e-8)})
      .composite(l2_normalize)
      .sample({sequences});
  registry.declare("L2Distance", "The Euclidean distance between two arrays, as a column with a row for each example.")
      .inputs({real("a"), real("b")})
      .composite(l2_distance)
      .sample({sequences, sequences});
}

}  // namespace ndg::core::dl4j
