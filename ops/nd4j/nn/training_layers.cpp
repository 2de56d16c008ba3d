// The ops that differ between training and inference. A Trainer sets their training_mode.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/nn/batch_statistics.h"

namespace ndg::core {
namespace {

Var draw_kept(const Inputs& x, const Call& call) {
  const double rate = call.number("rate");
  require(rate >= 0 && rate < 1, "attribute 'rate': expected 0 up to 1, got {}", rate);
  if (!call.flag("training_mode")) return full(x.builder, {DType::Bool, {}}, 1);
  return invoke_all(x.builder, "distribution_bernoulli", {},
                    {{"shape", x[0].shape()}, {"p", 1 - rate}, {"dtype", DType::Bool}})
      .front();
}

Vars drop_others(const Inputs& x, const Var& kept, const Call& call) {
  if (!call.flag("training_mode")) return {x[0]};
  return {select(kept, x[0] * (1 / (1 - call.number("rate"))), number_like(x[0], 0))};
}

Vars batch_normalization(const Inputs& x, const Call& call) {
  const Var by_running_statistics =
      invoke("batchnorm", x.all, {{"axes", call.get("axes")}, {"epsilon", call.get("epsilon")}});
  if (!call.flag("training_mode")) return {by_running_statistics};
  // There is nothing to learn from, as in a branch that none of a batch's examples takes.
  if (product(x[0].shape()) == 0) return {by_running_statistics, x[1], x[2]};

  const AxisSet kept = checked_axes(call.integers("axes"), x[0].rank());
  Axes others = all_axes(x[0].rank());
  others.erase(std::remove_if(others.begin(), others.end(), [&](int64_t axis) { return kept[axis]; }), others.end());
  const auto [result, mean, variance] = normalize_by_batch(x[0], x[3], x[4], others, call.scalar("epsilon"));
  const Vars moved =
      compute("moving averages",
              {reshape(x[1], mean.shape()), reshape(x[2], mean.shape()), mean, variance,
               number_like(mean, call.scalar("momentum")), number_like(mean, 1 - call.number("momentum"))},
              [](Terms& t) {
                const auto moved_by = [&](size_t i) { return cast(t[i] * t[4] + t[i + 2] * t[5], t[i].dtype()); };
                return Exprs{moved_by(0), moved_by(1)};
              });
  return {cast(result, by_running_statistics.dtype()), reshape(moved[0], x[1].shape()),
          reshape(moved[1], x[2].shape())};
}

}  // namespace

void declare_nd4j_training_layers(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const SampleInput block{{3, 5, 12}};
  registry
      .declare("dropout_layer",
               "x itself, outside training. In training, 0 with probability rate, and else x / (1 - rate).")
      .not_in_nd4j("identity")
      .inputs({{"x", kReal}})
      .attributes({attr::number("rate", 0.5), attr::flag("training_mode")})
      .composite([](const Inputs& x, const Call& call) { return drop_others(x, draw_kept(x, call), call); })
      .masks({draw_kept, drop_others})
      .sample({block})
      .sample({block}, {{"rate", 0.3}, {"training_mode", true}});

  const SampleInput channels{{5}};
  const SampleInput positive{{5}, 0.5, 2};
  registry
      .declare("batch_normalization",
               "batchnorm, outside training. In training it uses the batch's own mean and biased variance, and also "
               "gives each running statistic as momentum old + (1 - momentum) new.")
      .not_in_nd4j("batchnorm")
      .inputs({{"x", kReal}, {"mean", kReal}, {"variance", kReal}, optional("gamma", kReal), optional("beta", kReal)})
      .attributes({attr::integers("axes", 1), attr::number("epsilon", 1e-5), attr::number("momentum", 0.9),
                   attr::flag("training_mode")})
      .updates({{1, 1}, {2, 2}})
      .composite(batch_normalization)
      .batch_norm()
      .sample({block, channels, positive, channels, channels})
      .sample({block, channels, positive, channels, channels}, {{"training_mode", true}});
}

}  // namespace ndg::core
