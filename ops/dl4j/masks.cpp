// A mask has 1 for what counts and 0 for padding. It has a number for each example, time step, pixel or element.
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

Var mask_activations(const Inputs& x, const Call& call) {
  if (!is_given(x[1]) || (call.flag("only_rows") && x[0].rank() != 2)) return x[0];
  const Var result = masked(x[0], spread(x[1], x[0], call.flag("channels_last")));
  return call.flag("before_activation") ? with_gradient_of(result, x[0]) : result;
}

Var either_mask(const Inputs& x, const Call& /*call*/) {
  Var any;
  for (const Var& mask : x.all) {
    if (!is_given(mask)) return mask;
    any = any ? invoke("logical_or", {any, mask}) : mask;
  }
  return cast(any, x[0].dtype());
}

Var mask_of_values(const Inputs& x, const Call& call) {
  call.expect_rank(0, 3);
  const Var differs = invoke("notequals_scalar", {x[0]}, {{"scalar", call.get("value")}});
  return cast(reduce("any", differs, {channel_axis(call)}), x[0].dtype());
}

Var by_time(const Var& x, const Call& call) {
  call.expect_rank(0, 3);
  return move_axis(x, time_axis(call), 1);
}

Var unmasked_steps(const Inputs& x, const Call& call, const Var& steps) {
  call.expect_shape(1, {steps.size(0), steps.size(1)});
  return cast(cast(x[1], DType::Bool), DType::Int64);
}

// Takes elements along axis 1 of [batch, time, ...], at indices [batch, count].
Var take_steps(const Var& x, const Var& indices) {
  const Var starts = expand(count_to(x.builder(), x.size(0)), 1) * size_value(x.builder(), x.size(1));
  return take(reshape(x, joined({x.size(0) * x.size(1)}, slice(x.shape(), 2, x.rank()))), starts + indices, 0);
}

// An example with no unmasked step gives its first.
Var last_step(const Inputs& x, const Call& call) {
  const Var steps = by_time(x[0], call);
  require(steps.size(1) > 0, "input 'x': expected a time step, got the shape {}", x[0].shape());
  if (!is_given(x[1])) return pick(steps, 1, steps.size(1) - 1);
  const Var positions = unmasked_steps(x, call, steps) * count_to(x.builder, steps.size(1));
  return pick(take_steps(steps, reduce("reduce_max", positions, {1}, true)), 1, 0);
}

Var reverse_time(const Inputs& x, const Call& call) {
  if (!is_given(x[0])) return x[0];
  if (!is_given(x[1])) return flipped(x[0], x[0].rank() == 2 ? 1 : time_axis(call));
  const Var steps = by_time(x[0], call);
  const Var counted = unmasked_steps(x, call, steps);
  // The sort keeps the order of equal elements, so it lists the unmasked steps first, and in their order.
  const Var unmasked_first = invoke("argsort", {1 - counted});
  const Var from_end = reduce("reduce_sum", counted, {1}, true) - invoke("running_sum", {counted});
  const Var reversed = take_steps(steps, take_steps(unmasked_first, from_end));
  return move_axis(masked(reversed, cast(expand(counted, 2), steps.dtype())), 1, time_axis(call));
}

Var reshape_mask(const Inputs& x, const Call& call) {
  if (!is_given(x[0])) return x[0];
  if (call.has("shape")) return invoke("reshape", {x[0]}, {{"shape", call.get("shape")}});
  const Dims wanted = {x[1].size(0), x[1].rank() == 3 ? x[1].size(2) : 1};
  return product(wanted) == product(x[0].shape()) ? reshape(x[0], wanted) : x[0];
}

}  // namespace

Var spread(const Var& mask, const Var& x, bool channels_last) {
  const bool is_of_examples = mask.size(0) == x.size(0) && product(mask.shape()) == x.size(0);
  Var wide = cast(mask, x.dtype());
  if (mask.rank() == x.rank() - 1 && (x.rank() == 3 || !is_of_examples)) {
    wide = expand(wide, channels_last ? mask.rank() : 1);
  } else if (is_of_examples) {
    wide = along_axis(flat(wide), 0, x.rank());
  }
  bool fits = wide.rank() == x.rank();
  for (int64_t axis = 0; fits && axis < x.rank(); ++axis) {
    const bool is_time = x.rank() == 3 && axis == (channels_last ? 1 : 2);
    fits = wide.size(axis) == x.size(axis) || (wide.size(axis) == 1 && axis > 0 && !is_time);
  }
  require(fits, "the mask: expected a number for each example, time step or element of {}, got the shape {}", x.shape(),
          mask.shape());
  return wide;
}

Var masked(const Var& x, const Var& mask) {
  return compute("mask", {x, mask}, [](Terms& t) { return select(t[1] == 0, 0, t[0] * t[1]); });
}

void declare_masks(Registry& registry) {
  const SampleInput sequences{{3, 4, 5}};
  const SampleInput steps = mask_sample({3, 5});
  const AttributeSpec channels_last = attr::flag("channels_last");
  registry.declare("Mask", "x times its mask. Before an activation, the gradient passes as it is.")
      .inputs({real("x"), "mask"})
      .attributes({channels_last, attr::flag("before_activation"), attr::flag("only_rows")})
      .composite(mask_activations)
      .sample({sequences, steps});
  registry.declare("EitherMask", "The mask of what any of some masks counts.")
      .inputs({variadic("masks")})
      .composite(either_mask)
      .sample({steps, steps});
  registry.declare("PreferredMask", "The first mask if it is given, and else the second.")
      .inputs({"preferred", "other"})
      .composite([](const Inputs& x, const Call&) { return is_given(x[0]) ? x[0] : x[1]; })
      .sample({steps, steps});
  registry.declare("MaskOfValues", "The mask of the time steps whose features are not all a value.")
      .inputs({"x"})
      .attributes({channels_last, attr::number("value", 0)})
      .composite(mask_of_values)
      .sample({sequences});
  registry.declare("ReshapeMask", "A mask in a shape, or else in the one that suits reshaped activations.")
      .inputs({"mask", "like"})
      .attributes({attr::integers("shape").optional()})
      .composite(reshape_mask)
      .sample({mask_sample({15, 1}), sequences});
  registry.declare("LastTimeStep", "The last unmasked step of each sequence.")
      .inputs({real("x"), optional("mask")})
      .attributes({channels_last})
      .composite(last_step)
      .sample({sequences, steps})
      .sample({sequences}, {{"channels_last", true}});
  registry.declare("ReverseTime", "Sequences, or their mask, backward. With a mask, only the unmasked steps move.")
      .inputs({"x", optional("mask")})
      .attributes({channels_last})
      .composite(reverse_time)
      .sample({sequences, steps})
      .sample({sequences});
}

}  // namespace ndg::core::dl4j
