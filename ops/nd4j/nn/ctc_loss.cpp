// Connectionist temporal classification, after Graves et al. The states are the labels with a blank around each.
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

// This stands for the logarithm of an impossible path's chance. With -inf, gradients would be NaN.
constexpr double kNever = -1e30;

Var log_sum(const Var& terms, int64_t axis) { return invoke("reduce_logsumexp", {terms}, {{"axes", axis}}); }

Var ctc_loss(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_rank(1, 3);
  Builder& builder = x.builder;
  const Dim batch = x[1].size(0);
  const Dim frames = x[1].size(1);
  const Dim longest = x[0].size(1);
  const Dim states = longest * 2 + 1;
  call.expect_shape(0, {batch, longest});
  call.expect_shape(2, {batch});
  call.expect_shape(3, {batch});
  const Dim& blank = call.size("blank");
  require(blank >= 0 && blank < x[1].size(2), "attribute 'blank': expected 0 to {}, got {}", x[1].size(2) - 1, blank);

  // Looking a length up checks it.
  const auto lengths = [&](size_t input, const Dim& most) {
    return expand(take(count_to(builder, most + 1), x[input], 0), 1);
  };
  const Var label_counts = lengths(2, longest);
  const Var blanks = broadcast_to(size_value(builder, blank), x[0].shape());
  const Var labels =
      select(invoke("less", {count_to(builder, longest), label_counts}), cast(x[0], DType::Int64), blanks);
  const Var classes = pad_axis(reshape(invoke("stack", {blanks, labels}, {{"axis", 2}}), {batch, longest * 2}), 1, 0, 1,
                               size_value(builder, blank));

  const Var chances = invoke("log_softmax", {cast(x[1], compute_type(x[1].dtype()))});
  const Var never = number_like(chances, kNever);
  const Var emitted =
      invoke("take_along_axis", {chances, broadcast_to(expand(classes, 1), {batch, frames, states})}, {{"axis", 2}});
  const auto shifted = [&](const Var& row, int64_t by, const Var& filler) { return pad_axis(row, 1, by, -by, filler); };
  const Var may_skip = invoke("not_equals", {classes, shifted(classes, 2, size_value(builder, blank))});
  const Var is_live = invoke("less", {along_axis(count_to(builder, frames), 0, 3), lengths(3, frames)});

  const Var numbers = count_to(builder, states);
  const Var start = broadcast_to(select(numbers, never, number_like(never, 0)), {batch, states});
  const Var end =
      builder.scan({start}, {move_axis(invoke("maximum", {emitted, never}), 1, 0), is_live}, [&](const Vars& now) {
        const Var ways =
            invoke("stack", {now[0], shifted(now[0], 1, never), select(may_skip, shifted(now[0], 2, never), never)});
        return Vars{select(now[2], log_sum(ways, 0) + now[1], now[0])};
      })[0];
  const Var is_final = invoke("boolean_and", {invoke("less_equal", {numbers, label_counts * 2}),
                                              invoke("greater_equal", {numbers, label_counts * 2 + -1})});
  const Var loss = 0 - log_sum(select(is_final, end, never), 1);
  const Var is_impossible = invoke("greaterthan_scalar", {loss}, {{"scalar", -kNever / 2}});
  return cast(select(is_impossible, number_like(loss, std::numeric_limits<double>::infinity()), loss), x[1].dtype());
}

}  // namespace

void declare_nd4j_ctc_loss(Registry& registry) {
  constexpr TypeSet kWhole = TypeSet::Integer;
  registry
      .declare(
          "ctc_loss",
          "Each example's negative log-likelihood under connectionist temporal classification, for [batch, labels] "
          "labels and [batch, frames, classes] logits. It is infinite if the frames are too few.")
      .inputs({{"labels", kWhole}, {"logits", TypeSet::Floating}, {"label_lengths", kWhole}, {"logit_lengths", kWhole}})
      .attributes({attr::integer("blank", 0).iarg(0)})
      .composite(ctc_loss)
      .sample({SampleInput{{2, 3}, 1, 5, DType::Int32}, SampleInput{{2, 9, 5}}, SampleInput{{2}, 1, 4, DType::Int32},
               SampleInput{{2}, 6, 10, DType::Int32}});
}

}  // namespace ndg::core
