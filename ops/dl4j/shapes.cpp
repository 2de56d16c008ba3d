// The preprocessors, layers and vertices that only move elements. Some serve masks too, and leave one of rank 0 alone.
#include "ops/axes.h"
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

Dims example_shape(const Var& x) { return slice(x.shape(), 1, x.rank()); }

Var flatten(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  if (x[0].rank() == 2) return x[0];
  if (call.has("expected")) call.expect_shape(0, joined({x[0].size(0)}, call.sizes("expected")));
  const Var ordered = call.flag("moves_channels_last") ? move_axis(x[0], 1, -1) : x[0];
  return reshape(ordered, {x[0].size(0), product(example_shape(x[0]))});
}

Var unflatten(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const Dims& shape = call.sizes("shape");
  if (x[0].rank() == std::ssize(shape) + 1) return x[0];
  call.expect_shape(0, {x[0].size(0), product(shape)});
  return reshape(x[0], joined({x[0].size(0)}, shape));
}

Var reshape_batch(const Inputs& x, const Call& call) {
  call.expect_rank_from(1, 1);
  return invoke("reshape", {x[0]}, {{"shape", joined({x[1].size(0)}, call.sizes("shape"))}});
}

Var reshape_by_columns(const Inputs& x, const Call& call) {
  Dims shape = call.sizes("shape");
  std::ranges::reverse(shape);
  return invoke("permute", {invoke("reshape", {invoke("permute", {x[0]})}, {{"shape", shape}})});
}

Var permute_examples(const Inputs& x, const Call& call) {
  Dims order = call.sizes("axes");
  if (std::ssize(order) + 1 == x[0].rank()) order = joined({0}, order);
  return invoke("permute", {x[0]}, {{"axes", order}});
}

Var fold_time(const Inputs& x, const Call& call) {
  const bool is_mask = call.flag("is_mask");
  if (is_mask ? !is_given(x[0]) : x[0].rank() == 2) return x[0];
  call.expect_rank_from(0, 2);
  const Var steps = move_axis(x[0], x[0].rank() == 2 ? 1 : time_axis(call), 0);
  const Dims rest = x[0].rank() == 2 ? Dims{1} : slice(steps.shape(), 2, steps.rank());
  return reshape(steps, joined({steps.size(0) * steps.size(1)}, rest));
}

Var unfold_time(const Inputs& x, const Call& call) {
  const bool is_mask = call.flag("is_mask");
  if (is_mask && !is_given(x[0])) return x[0];
  call.expect_rank_from(0, is_mask ? 1 : 2);
  call.expect_rank_from(1, 1);
  const Dim batch = x[1].size(0);
  const Dim time = batch == 0 ? Dim(1) : x[0].size(0) / batch;
  require(time * batch == x[0].size(0), "input 'x': expected as many rows for each of {} examples, got {}", batch,
          x[0].size(0));
  if (is_mask) return permute(reshape(x[0], {time, batch}), {1, 0});
  return move_axis(reshape(x[0], joined({time, batch}, example_shape(x[0]))), 0, time_axis(call));
}

Var repeat_in_time(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  if (x[1]) call.expect_rank_from(1, 2);
  const Var once = expand(x[0], time_axis(call));
  Dims shape = once.shape();
  shape[time_axis(call)] = x[1] ? x[1].size(-1) : call.size("count");
  return broadcast_to(once, shape);
}

int64_t first_spatial_axis(const Call& call) { return call.flag("channels_last") ? 1 : 2; }

Var pad(const Inputs& x, const Call& call) {
  const Dims& margins = call.sizes("margins");
  call.expect_rank(0, std::ssize(margins) / 2 + 2);
  Var y = x[0];
  for (int64_t i = 0; i < std::ssize(margins) / 2; ++i)
    y = pad_axis(y, first_spatial_axis(call) + i, margins[2 * i], margins[2 * i + 1]);
  return y;
}

Var upsample(const Inputs& x, const Call& call) {
  const Dims& factors = call.sizes("factors");
  call.expect_rank(0, std::ssize(factors) + 2);
  Dims with_ones;
  Dims repeated;
  Dims result;
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    const int64_t spatial = axis - first_spatial_axis(call);
    const bool grows = spatial >= 0 && spatial < std::ssize(factors);
    const Dim size = x[0].size(axis);
    with_ones = joined(with_ones, grows ? Dims{size, 1} : Dims{size});
    repeated = joined(repeated, grows ? Dims{size, factors[spatial]} : Dims{size});
    result.push_back(grows ? size * factors[spatial] : size);
  }
  return reshape(broadcast_to(reshape(x[0], with_ones), repeated), result);
}

// Shorter sequences are padded at their ends. The second half of the inputs are the masks.
Vars stack(const Inputs& x, const Call& call) {
  const size_t count = x.all.size() / 2;
  require(count > 0 && x.all.size() == 2 * count, "expected a mask for each array, got {} inputs", x.all.size());
  for (size_t i = 0; i < count; ++i) call.expect_rank(i, std::max<int64_t>(x[0].rank(), 2));
  const bool over_time = x[0].rank() == 3;
  Dim longest = 0;
  for (size_t i = 0; over_time && i < count; ++i) longest = max(longest, x[i].size(2));
  const auto padded = [&](const Var& part) {
    return over_time && !part.size(-1).is(longest) ? pad_axis(part, part.rank() - 1, 0, longest - part.size(-1)) : part;
  };
  const bool has_masks = std::any_of(x.all.begin() + static_cast<ptrdiff_t>(count), x.all.end(), is_given);
  Vars parts;
  Vars masks;
  for (size_t i = 0; i < count; ++i) {
    parts.push_back(padded(x[i]));
    if (!has_masks) continue;
    const Var ones = full(x.builder, {x[i].dtype(), {x[i].size(0), over_time ? x[i].size(2) : 1}}, 1);
    masks.push_back(padded(is_given(x[count + i]) ? x[count + i] : ones));
  }
  return {concat(parts, 0), has_masks ? concat(masks, 0) : x[count]};
}

Var unstack(const Inputs& x, const Call& call) {
  if (!is_given(x[0])) return x[0];
  const Dim& count = call.size("count");
  require(count > 0, "attribute 'count': expected 1 or more, got {}", count);
  const Dim batch = x[0].size(0) / count;
  return narrow(x[0], 0, batch * call.size("index"), batch);
}

}  // namespace

void declare_shapes(Registry& registry) {
  const AttributeSpec channels_last = attr::flag("channels_last");
  const SampleInput rows{{6, 4}};
  const SampleInput sequences{{3, 4, 2}};
  const SampleInput images{{2, 3, 4, 5}};
  registry.declare("Flatten", "Each example as a row.")
      .inputs({"x"})
      .attributes({attr::integers("expected").optional(), attr::flag("moves_channels_last")})
      .composite(flatten)
      .sample({images}, {{"moves_channels_last", true}});
  registry.declare("Unflatten", "Each row in a shape, unless the examples have that rank already.")
      .inputs({"x"})
      .attributes({attr::integers("shape")})
      .composite(unflatten)
      .sample({rows}, {{"shape", Axes{2, 1, 2}}});
  registry.declare("ReshapeBatch", "The elements as a batch as large as another array's, of examples of a shape.")
      .inputs({"x", "like"})
      .attributes({attr::integers("shape")})
      .composite(reshape_batch)
      .sample({rows, sequences}, {{"shape", Axes{2, -1}}});
  registry.declare("ReshapeByColumns", "reshape, in Fortran's order.")
      .inputs({"x"})
      .attributes({attr::integers("shape")})
      .composite(reshape_by_columns)
      .sample({rows}, {{"shape", Axes{-1, 2}}});
  registry.declare("PermuteExamples", "permute, whose axes may leave out the batch's.")
      .inputs({"x"})
      .attributes({attr::integers("axes")})
      .composite(permute_examples)
      .sample({sequences}, {{"axes", Axes{2, 1}}});
  registry.declare("FoldTime", "Each time step as an example, with all those of one step together. A matrix stays.")
      .inputs({"x"})
      .attributes({channels_last, attr::flag("is_mask")})
      .composite(fold_time)
      .sample({sequences})
      .sample({rows}, {{"is_mask", true}});
  registry.declare("UnfoldTime", "The inverse of FoldTime, for a batch as large as another array's.")
      .inputs({"x", "like"})
      .attributes({channels_last, attr::flag("is_mask")})
      .composite(unfold_time)
      .sample({rows, sequences});
  registry.declare("RepeatInTime", "Each row as a sequence of some equal steps, or of as many as another array has.")
      .inputs({"x", optional("like")})
      .attributes({channels_last, attr::integer("count", 1)})
      .composite(repeat_in_time)
      .sample({rows}, {{"count", 3}})
      .sample({rows, sequences});
  registry.declare("Pad", "Adds zeros before and after each spatial axis. A negative margin crops.")
      .inputs({"x"})
      .attributes({channels_last, attr::integers("margins")})
      .composite(pad)
      .sample({images}, {{"margins", Axes{1, 2, -1, 0}}});
  registry.declare("Upsample", "Repeats each element along each spatial axis.")
      .inputs({"x"})
      .attributes({channels_last, attr::integers("factors")})
      .composite(upsample)
      .sample({images}, {{"factors", Axes{2, 3}}, {"channels_last", true}});
  registry.declare("Stack", "Joins some batches into one, and their masks, which follow them, into another.")
      .inputs({variadic("arrays")})
      .composite(stack)
      .sample({sequences, SampleInput{{3, 4, 5}}, mask_sample({3, 2}), mask_sample({3, 5})});
  registry.declare("Unstack", "One of some equal parts of a batch, or of its mask.")
      .inputs({"x"})
      .attributes({attr::integer("index"), attr::integer("count")})
      .composite(unstack)
      .sample({rows}, {{"index", 1}, {"count", 3}});
}

}  // namespace ndg::core::dl4j
