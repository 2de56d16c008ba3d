#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

Axes axes_from(int64_t first, int64_t rank) {
  const Axes all = all_axes(rank);
  return {all.begin() + first, all.end()};
}

Var mean_over(const Var& x, const Axes& axes) {
  return invoke("reduce_mean", {x}, {{"axes", axes}, {"keep_dims", true}});
}
Var variance_over(const Var& x, const Axes& axes) {
  return invoke("reduce_variance", {x}, {{"axes", axes}, {"keep_dims", true}});
}

// Returns the input as [batch, channels, ...]. A vector has one channel, and without `spatial` each element of an
// example may be one.
Var by_channels(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  const bool is_usual = x[0].rank() > 1 && (call.flag("spatial") || x[1].shape() == Dims{x[0].size(1)});
  return is_usual ? x[0] : reshape(x[0], {x[0].size(0), product(slice(x[0].shape(), 1, x[0].rank()))});
}

Vars batch_norm(const Inputs& x, const Call& call) {
  const Var input = by_channels(x, call);
  Vars results = invoke_all(x.builder, "batch_normalization", {input, flat(x[3]), flat(x[4]), flat(x[1]), flat(x[2])},
                            {{"axes", 1},
                             {"epsilon", call.get("epsilon")},
                             {"momentum", call.get("momentum")},
                             {"training_mode", call.get("training_mode")}});
  results[0] = cast(results[0], x[0].dtype());
  // Before opset 14 the op could also give the batch's own statistics.
  if (results.size() > 1 && call.integer("output_count") > 3) {
    Axes others = axes_from(1, input.rank());
    others.front() = 0;
    results.push_back(mean_over(input, others));
    results.push_back(variance_over(input, others));
  }
  for (size_t i = 0; i < results.size(); ++i) results[i] = reshape(results[i], x[i == 0 ? 0 : 3].shape());
  return results;
}

Vars layer_norm(const Inputs& x, const Call& call) {
  const Var result =
      invoke("layer_normalization", x.all, {{"axis", call.get("axis")}, {"epsilon", call.get("epsilon")}});
  if (call.integer("output_count") == 1) return {result};
  const Axes axes = axes_from(checked_axis(call.integer("axis"), x[0].rank()), x[0].rank());
  const Var stashed = cast(x[0], call.dtype("stash_type"));
  return {result, mean_over(stashed, axes), invoke("rsqrt", {variance_over(stashed, axes) + call.scalar("epsilon")})};
}

// The scale and bias have a value for each channel, or before opset 21 for each group.
Var normalize_groups(const Inputs& x, const Call& call, const Dim& groups) {
  require(groups > 0 && x[0].size(1) / groups * groups == x[0].size(1),
          "attribute 'num_groups': expected a divisor of {}, got {}", x[0].size(1), groups);
  const Dims shape = joined({x[0].size(0), groups, x[0].size(1) / groups}, slice(x[0].shape(), 2, x[0].rank()));
  const auto spread = [&](size_t input) {
    call.expect_rank(input, 1);
    return reshape(x[input], joined({groups, x[input].size(0) / groups}, Dims(x[0].rank() - 2, 1)));
  };
  const Var standard = invoke("normalize", {reshape(widened(x[0]), shape)},
                              {{"axes", axes_from(2, x[0].rank() + 1)}, {"epsilon", call.get("epsilon")}});
  return reshape(cast(standard * spread(1) + spread(2), x[0].dtype()), x[0].shape());
}

Var local_response_norm(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const int64_t size = call.integer("size");
  const Dims shape = x[0].shape();
  const Var wide = widened(x[0]);
  const Var squares = reshape(invoke("square", {wide}), {shape[0], 1, shape[1], product(slice(shape, 2, x[0].rank()))});
  const Var means = invoke("average_pool", {squares},
                           {{"window", Axes{size, 1}},
                            {"pads_before", Axes{(size - 1) / 2, 0}},
                            {"pads_after", Axes{size / 2, 0}},
                            {"count_padding", true}});
  const Var divisors = invoke("pow", {reshape(means, shape) * call.scalar("alpha") + call.scalar("bias")},
                              {{"scalar", call.get("beta")}});
  return cast(wide / divisors, x[0].dtype());
}

}  // namespace

void declare_norms(Registry& registry) {
  const AttributeSpec epsilon = attr::number("epsilon", 1e-5);
  const AttributeSpec stash = attr::dtype("stash_type", DType::Float32);
  const AttributeSpec axis = attr::integer("axis", -1);
  declare(registry, "BatchNormalization",
          "Normalises each channel by running statistics, or in training by the batch's.",
          "X scale B input_mean input_var",
          {epsilon, attr::number("momentum", 0.9), attr::flag("training_mode"), attr::flag("spatial", true),
           attr::integer("output_count", 1)})
      .updates({{3, 1}, {4, 2}})
      .batch_norm()
      .composite(batch_norm)
      .sample({floats({2, 4, 3, 5}), floats({4}), floats({4}), floats({4}), floats({4}, 0.5, 2)});
  declare(registry, "LayerNormalization",
          "Gives the axes from one on a mean of 0 and a variance of 1, then scales and shifts.", "X Scale B?",
          {axis, epsilon, stash, attr::integer("output_count")})
      .composite(layer_norm)
      .sample({floats({3, 5}), floats({5}), floats({5})}, {{"output_count", 1}});
  declare(registry, "RMSNormalization", "Divides by the root mean square over the axes from one on, then scales.",
          "X scale", {axis, epsilon, stash})
      .composite([](const Inputs& x, const Call& call) {
        return cast(invoke("rms_normalization", x.all, {{"axis", call.get("axis")}, {"epsilon", call.get("epsilon")}}),
                    x[1].dtype());
      })
      .sample({floats({3, 5}), floats({5})});
  declare(registry, "InstanceNormalization", "Normalises each channel of each example, then scales and shifts.",
          "input scale B", {epsilon})
      .composite([](const Inputs& x, const Call& call) {
        call.expect_rank_from(0, 2);
        return normalize_groups(x, call, x[0].size(1));
      })
      .sample({floats({2, 4, 3, 5}), floats({4}), floats({4})});
  declare(registry, "GroupNormalization", "Normalises groups of channels of each example, then scales and shifts.",
          "X scale bias", {epsilon, stash, attr::integer("num_groups")})
      .composite([](const Inputs& x, const Call& call) {
        call.expect_rank_from(0, 2);
        return normalize_groups(x, call, call.size("num_groups"));
      })
      .sample({floats({2, 4, 3, 5}), floats({4}), floats({4})}, {{"num_groups", 2}});
  declare(registry, "MeanVarianceNormalization", "Gives some axes a mean of 0 and a variance of 1.", "X",
          {attr::integers("axes", Axes{0, 2, 3}), attr::number("epsilon", 1e-9)})
      .composite([](const Inputs& x, const Call& call) {
        const Axes axes = call.sizes("axes").empty() ? all_axes(x[0].rank()) : call.integers("axes");
        const Var wide = widened(x[0]);
        return cast(
            (wide - mean_over(wide, axes)) / (invoke("sqrt", {variance_over(wide, axes)}) + call.scalar("epsilon")),
            x[0].dtype());
      })
      .sample({floats({2, 4, 3, 5})});
  declare(registry, "LpNormalization", "Divides by the L1 or L2 norm along an axis.", "input",
          {axis, attr::integer("p", 2)})
      .composite([](const Inputs& x, const Call& call) {
        const int64_t p = call.integer("p");
        require(p == 1 || p == 2, "attribute 'p': expected 1 or 2, got {}", p);
        const Var norms =
            invoke(p == 1 ? "reduce_norm1" : "reduce_norm2", {x[0]}, {{"axes", call.get("axis")}, {"keep_dims", true}});
        return invoke("divide_no_nan", {x[0], norms});
      })
      .sample({floats({3, 5})});
  declare(registry, "LRN", "Divides by a power of the mean square of the neighbouring channels.", "X",
          {attr::integer("size"), attr::number("alpha", 1e-4), attr::number("beta", 0.75), attr::number("bias", 1)})
      .composite(local_response_norm)
      .sample({floats({2, 4, 3, 5})}, {{"size", 3}});
}

}  // namespace ndg::core::onnx
