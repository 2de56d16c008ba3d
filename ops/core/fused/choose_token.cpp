#include "ops/core/fused/choose_token.h"

#include "ops/compose.h"

namespace ndg::core::choose_token {
namespace {

// The weights are relative to the likeliest token's. Their sums are float64, which loses no token of a large
// vocabulary.
Var weights_of(const Var& logits, const Var& temperature) {
  const Var wide = cast(logits, DType::Float32);
  const Var exponents = cast(wide - reduce("reduce_max", wide, {1}, true), DType::Float64) / temperature;
  return cast(invoke(ops::exp, {cast(exponents, DType::Float32)}), DType::Float64);
}

// Returns the index at which the running sums pass a fraction of the total, as [batch, 1].
Var drawn(const Var& sums, const Var& total, const Var& uniform) {
  const Var passed = reduce("reduce_sum", cast(invoke("less_equal", {sums, uniform * total}), DType::Int64), {1}, true);
  return invoke("minimum", {passed, size_value(sums.builder(), sums.size(1) - 1)});
}

Var choose(const Inputs& x, const Call& call) {
  require((x[0].rank() == 2 || x[0].rank() == 3) && product(x[0].shape()) > 0,
          "expected logits of the shape [batch, time, vocabulary] or [batch, vocabulary], got {}", x[0].shape());
  const Var logits = x[0].rank() == 3 ? pick(x[0], 1, x[0].size(1) - 1) : x[0];
  if (!x[1]) return reduce("argmax", logits, {1});
  call.expect_shape(1, {logits.size(0), SettingCount});
  const auto setting = [&](Setting which) { return narrow(x[1], 1, which, 1); };
  const auto last_of = [](const Var& sums) { return narrow(sums, 1, sums.size(1) - 1, 1); };
  if (!call.has("top_k")) {
    const Var sums = invoke(ops::running_sum, {weights_of(logits, setting(Temperature))});
    return flat(drawn(sums, last_of(sums), setting(Uniform)));
  }
  const Dim count = call.size("top_k") > 0 ? min(call.size("top_k"), logits.size(1)) : logits.size(1);
  const Var order = invoke(ops::argsort, {logits}, {{"descending", true}, {"count", count}});
  const Var weights = weights_of(invoke("take_along_axis", {logits, order}, {{"axis", 1}}), setting(Temperature));
  const Var sums = invoke(ops::running_sum, {weights});
  // The nucleus ends with the first token whose sum reaches top_p.
  const Var reaches = invoke("greater_equal", {sums, setting(TopP) * last_of(sums)});
  const Var total = reduce("reduce_min", select(reaches, sums, last_of(sums)), {1}, true);
  return flat(invoke("take_along_axis", {order, drawn(sums, total, setting(Uniform))}, {{"axis", 1}}));
}

}  // namespace

void declare(Registry& registry) {
  const SampleInput logits{{3, 2, 50}};
  const SampleInput settings{{3, SettingCount}, 0.2, 0.9, DType::Float64};
  registry.declare_internal(ops::choose_token, "choose_token", "The likeliest token, or one that is sampled.")
      .inputs({{"logits", TypeSet::Floating}, optional("settings", TypeSet::Floating)})
      .attributes({attr::integer("top_k").optional()})
      .composite(choose)
      .sample({logits})
      .sample({logits, settings})
      .sample({logits, settings}, {{"top_k", 7}});
}

}  // namespace ndg::core::choose_token
