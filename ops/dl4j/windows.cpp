// Pooling, and the locally connected layers. DL4J's convolutions are ND4J's own ops.
#include "ops/nd4j/nn/windows.h"

#include <limits>

#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

enum Pooling : uint8_t { Max, Average, Sum, PNorm };

Pooling pooling_of(const Call& call) {
  return static_cast<Pooling>(call.choice("kind", {"MAX", "AVG", "SUM", "PNORM"}));
}

Var slide(const char* op, const Var& x, const Sliding& sliding, NamedAttributes attributes = {}) {
  attributes.emplace_back("window", sliding.window);
  return invoke(op, {x}, sliding.attributes(std::move(attributes)));
}

Sliding sliding_over(const Var& x, const Call& call) {
  return {call, slice(x.shape(), 2, x.rank()), per_axis(call, "window", x.rank() - 2, 1)};
}

// The root of a sum of zeros has a slope of 0.
Var p_norm(const Var& x, const Call& call, const std::function<Var(const Var&)>& sum) {
  const double p = call.number("p");
  require(p > 0, "attribute 'p': expected a number above 0, got {}", p);
  const Var total = sum(invoke("pow", {invoke("abs", {x})}, {{"scalar", p}}));
  return compute("root", {total, number_like(total, 1 / p)},
                 [](Terms& t) { return select(t[0] == 0, 0, pow(select(t[0] == 0, 1, t[0]), t[1])); });
}

Var pool(const Inputs& x, const Call& call) {
  call.expect_rank(0, std::ssize(call.sizes("window")) + 2);
  const Var image = channels_first(x[0], call);
  const Sliding sliding = sliding_over(image, call);
  const auto sum = [&](const Var& terms) {
    return slide("average_pool", terms, sliding, {{"count_padding", true}}) * product(sliding.window).value();
  };
  switch (pooling_of(call)) {
    case Max: return channels_restored(slide("max_pool", image, sliding), call);
    case Sum: return channels_restored(sum(image), call);
    case PNorm: return channels_restored(p_norm(image, call, sum), call);
    case Average: break;
  }
  return channels_restored(slide("average_pool", image, sliding, {{"count_padding", call.get("count_padding")}}), call);
}

// A window counts if any of its elements does. An image's mask may have size 1 along any axis.
Var pool_mask(const Inputs& x, const Call& call) {
  constexpr int64_t kSame = 1;
  const int64_t axes = std::ssize(call.sizes("window"));
  if (!is_given(x[0]) || (axes > 1 && x[0].rank() <= 2)) return x[0];
  call.expect_rank(0, axes == 1 ? 2 : axes + 2);
  const Var image = axes == 1 ? expand(x[0], 1) : channels_first(x[0], call);
  Sliding sliding = sliding_over(image, call);
  if (call.integer("padding_mode") >= kSame && product(sliding.strides) == 1) return x[0];
  for (int64_t axis = 0; axis < axes; ++axis) {
    // DL4J pads the mask of a causal convolution as it does for the mode Same.
    const Dim total = max((divide_up(image.size(axis + 2), sliding.strides[axis]) - 1) * sliding.strides[axis] +
                              sliding.span(axis) - image.size(axis + 2),
                          0);
    if (call.integer("padding_mode") > kSame) sliding.after[axis] = total - (sliding.before[axis] = total / 2);
    if (axes == 1 || image.size(axis + 2) != 1) continue;
    sliding.window[axis] = sliding.strides[axis] = 1;
    sliding.before[axis] = sliding.after[axis] = 0;
  }
  const Var pooled = invoke("relu", {slide("max_pool", image, sliding)});
  return axes == 1 ? pick(pooled, 1, 0) : channels_restored(pooled, call);
}

// As in DL4J, a mean is divided by the sum of the mask as it is given, and not as it broadcasts.
Var global_pool(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 3);
  Axes axes = call.integers("axes");
  for (int64_t axis = 2; call.sizes("axes").empty() && axis < x[0].rank(); ++axis) axes.push_back(axis);
  const bool channels_last = !checked_axes(axes, x[0].rank())[x[0].rank() - 1];
  const Var mask = is_given(x[1]) ? spread(x[1], x[0], channels_last) : Var();
  const auto over_axes = [&](const char* op, const Var& terms) {
    return reduce(op, terms, axes, call.flag("keep_dims"));
  };
  const auto sum = [&](const Var& terms) { return over_axes("reduce_sum", terms); };
  const Var counted = mask ? masked(x[0], mask) : x[0];
  switch (pooling_of(call)) {
    case Sum: return sum(counted);
    case PNorm: return p_norm(counted, call, sum);
    case Average: return mask ? sum(counted) / sum(mask) : over_axes("reduce_mean", x[0]);
    case Max: break;
  }
  const Var lowest = number_like(x[0], -std::numeric_limits<double>::infinity());
  const Var candidates = mask ? select(cast(mask, DType::Bool), x[0], lowest) : x[0];
  // DL4J gives the whole gradient to the first of equal maxima.
  const Var rows = with_axes_last(candidates, checked_axes(axes, x[0].rank()));
  const Var first = invoke("argmax", {rows}, {{"axes", -1}, {"keep_dims", true}});
  const Var is_first = invoke("equals", {first, count_to(x.builder, rows.size(-1))});
  const Var largest = over_axes("reduce_max", candidates);
  return with_gradient_of(
      largest, reshape(reduce("reduce_sum", select(is_first, rows, number_like(rows, 0)), {-1}), largest.shape()));
}

// DL4J ignores the dilation, except in the count of positions.
Var locally_connected(const Inputs& x, const Call& call) {
  const int64_t axes = std::ssize(call.sizes("window"));
  require(axes == 1 || axes == 2, "attribute 'window': expected 1 or 2 sizes, got {}", axes);
  call.expect_rank(0, axes + 2);
  call.expect_rank(1, 3);
  Var image = channels_first(x[0], call);
  const Dims expected = per_axis(call, "input_sizes", axes, 1);
  require(slice(image.shape(), 2, axes + 2) == expected, "input 'x': expected the sizes {}, got the shape {}", expected,
          x[0].shape());
  const Dims window = per_axis(call, "window", axes, 1);
  const Dims strides = per_axis(call, "strides", axes, 1);
  const Dims positions = per_axis(call, "positions", axes, 1);
  call.expect_shape(1, {product(positions), image.size(1) * product(window), x[1].size(2)});
  // Each spatial axis becomes two, for the position and the place in the window. The last goes first, so none moves.
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const Dim before = per_axis(call, "padding", axes, 0)[axis];
    const Dim after = max((positions[axis] - 1) * strides[axis] + window[axis] - before - expected[axis], 0);
    const Var starts = count_to(x.builder, positions[axis]) * strides[axis].value();
    image =
        take(pad_axis(image, axis + 2, before, after), expand(starts, 1) + count_to(x.builder, window[axis]), axis + 2);
  }
  const Axes order = axes == 1                 ? Axes{2, 0, 1, 3}
                     : call.flag("by_columns") ? Axes{4, 2, 0, 1, 3, 5}
                                               : Axes{2, 4, 0, 1, 3, 5};
  const Dim batch = image.size(0);
  Var y = matmul(reshape(permute(image, order), {x[1].size(0), batch, x[1].size(1)}), x[1]);
  if (x[2]) y = y + x[2];
  y = move_axis(reshape(y, joined(positions, {batch, x[1].size(2)})), axes, 0);
  return call.flag("channels_last") ? y : move_axis(y, -1, 1);
}

OpDecl& with_window(OpDecl& op) {
  return op.attributes({attr::integers("window"), attr::integers("strides", 1), attr::integers("padding", 0),
                        attr::flag("channels_last")});
}

}  // namespace

void declare_windows(Registry& registry) {
  const SampleInput images{{2, 3, 5, 4}};
  const SampleInput sequences{{3, 4, 5}};
  const std::initializer_list<AttributeSpec> modes = {attr::integers("dilations", 1), attr::integer("padding_mode", 0)};
  const std::initializer_list<AttributeSpec> kinds = {attr::text("kind", "MAX"), attr::number("p", 2)};
  with_window(registry.declare("Pool", "The largest element, mean, sum or p-norm of each window."))
      .inputs({real("x")})
      .attributes(modes)
      .attributes(kinds)
      .attributes({attr::flag("count_padding")})
      .composite(pool)
      .sample({images}, {{"window", Axes{2, 3}}, {"padding_mode", 1}, {"channels_last", true}})
      .sample({sequences}, {{"window", 2}, {"kind", "PNORM"}});
  with_window(registry.declare("PoolMask", "The mask of what a convolution or a pool gives."))
      .inputs({"mask"})
      .attributes(modes)
      .composite(pool_mask)
      .sample({SampleInput{{3, 7}, 0.25, 1}}, {{"window", 3}, {"strides", 2}});
  registry.declare("GlobalPool", "Pools the unmasked elements over some axes, or else over all after the channels.")
      .inputs({real("x"), optional("mask")})
      .attributes(kinds)
      .attributes({attr::integers("axes", Axes()), attr::flag("keep_dims")})
      .composite(global_pool)
      .sample({images})
      .sample({sequences, mask_sample({3, 5})}, {{"kind", "SUM"}});
  with_window(registry.declare("LocallyConnected",
                               "A convolution with weights [positions, channels window, filters] for each position. "
                               "The patches may be taken by columns, and the results are laid out by rows."))
      .inputs({real("x"), real("weights"), optional("bias", TypeSet::Floating)})
      .attributes({attr::integers("input_sizes"), attr::integers("positions"), attr::flag("by_columns")})
      .composite(locally_connected)
      .sample({images, SampleInput{{12, 12, 2}, -1, 1}, SampleInput{{2}}},
              {{"window", Axes{2, 2}}, {"input_sizes", Axes{5, 4}}, {"positions", Axes{4, 3}}, {"by_columns", true}});
}

}  // namespace ndg::core::dl4j
