// With a stride of s, each of the s phases of the result is an ordinary convolution of the input with every s-th
// weight. So the whole is one convolution with s times the filters, whose channels are then dealt out along the axis.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr int64_t kAnyPadding = -(int64_t{1} << 40);

// Puts the gaps of a dilation between the weights, as zeros.
Var dilated(const Var& weights, int64_t axis, const Dim& dilation) {
  if (dilation == 1) return weights;
  const Dim size = weights.size(axis);
  Dims shape = weights.shape();
  shape[axis] = size * dilation;
  return narrow(reshape(pad_axis(expand(weights, axis + 1), axis + 1, 0, dilation - 1), shape), axis, 0,
                (size - 1) * dilation + 1);
}

// From [channels, filters / groups, window...] to [groups phases... filters / groups, channels / groups, taps...].
Var weights_by_phase(Var weights, const Dim& groups, const Dims& strides, const Dims& dilations) {
  const int64_t axes = std::ssize(strides);
  Dims taps(axes);
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    weights = dilated(weights, axis + 2, dilations[axis]);
    taps[axis] = divide_up(weights.size(axis + 2), strides[axis]);
    weights = pad_axis(weights, axis + 2, 0, taps[axis] * strides[axis] - weights.size(axis + 2));
    weights = narrow(with_axis_split(weights, axis + 2, {taps[axis], strides[axis]}), axis + 2, taps[axis] - 1,
                     taps[axis], -1);
  }
  const Dim channels = weights.size(0) / groups;
  const Dim filters = groups * product(strides) * weights.size(1);
  Axes order = {0};
  for (int64_t axis = 0; axis < axes; ++axis) order.push_back(4 + 2 * axis);
  order.insert(order.end(), {2, 1});
  for (int64_t axis = 0; axis < axes; ++axis) order.push_back(3 + 2 * axis);
  return reshape(permute(with_axis_split(weights, 0, {groups, channels}), order), joined({filters, channels}, taps));
}

Var transposed_convolution(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 3);
  call.expect_rank(1, x[0].rank());
  const int64_t axes = x[0].rank() - 2;
  const Dim& groups = call.size("groups");
  const Dim channels = x[1].size(0);
  require(groups > 0 && channels / groups * groups == channels, "attribute 'groups': expected a divisor of {}, got {}",
          channels, groups);
  require(x[0].size(1) == channels, "input 'x': expected {} channels, got {}", channels, x[0].size(1));
  const Dims strides = per_axis(call, "strides", axes, 1);
  const Dims dilations = per_axis(call, "dilations", axes, 1);
  const Dims before = per_axis(call, "pads_before", axes, kAnyPadding);
  const Dims after = per_axis(call, "pads_after", axes, kAnyPadding);
  const Dim filters = groups * x[1].size(1);
  if (x[2]) call.expect_shape(2, {filters});

  // Only an axis with several phases needs the gaps of its dilation spelled out.
  Dims spelled = dilations;
  Dims kept(axes, 1);
  for (int64_t axis = 0; axis < axes; ++axis) {
    if (strides[axis] == 1) std::swap(spelled[axis], kept[axis]);
  }
  const Var weights = weights_by_phase(x[1], groups, strides, spelled);
  Dims reach;
  for (int64_t axis = 0; axis < axes; ++axis) reach.push_back((weights.size(axis + 2) - 1) * kept[axis]);
  // With the channels last, dealing them out moves whole runs of them.
  const Var image = move_axis(invoke("contiguous", {move_axis(x[0], 1, -1)}), -1, 1);
  const Var phases = invoke("convolution", {image, weights},
                            {{"groups", groups}, {"dilations", kept}, {"pads_before", reach}, {"pads_after", reach}});

  Axes order = {0};
  Dims shape = {x[0].size(0)};
  for (int64_t axis = 0; axis < axes; ++axis) {
    order.insert(order.end(), {3 + axes + axis, 2 + axis});
    shape.push_back(phases.size(axis + 2) * strides[axis]);
  }
  order.insert(order.end(), {1, 2 + axes});
  Var result = with_axis_split(phases, 1, joined(joined({groups}, strides), {x[1].size(1)}));
  result = reshape(permute(result, order), joined(shape, {filters}));
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Dim whole = (x[0].size(axis + 2) - 1) * strides[axis] + (x[1].size(axis + 2) - 1) * dilations[axis] + 1;
    require(whole - before[axis] - after[axis] >= 0, "the padding {} and {} is larger than the result", before, after);
    result = pad_axis(result, axis + 1, 0 - before[axis], whole - after[axis] - result.size(axis + 1));
  }
  return move_axis(x[2] ? result + x[2] : result, -1, 1);
}

}  // namespace

void declare_transposed_convolution(Registry& ops) {
  constexpr TypeSet kReal = TypeSet::Floating;
  ops.declare("transposed_convolution",
              "The adjoint of convolution, with [channels, filters / groups, window...] weights. The padding is cut "
              "from the result, and adds to it where it is negative.")
      .not_in_nd4j()
      .inputs({{"x", kReal}, {"weights", kReal}, optional("bias", kReal)})
      .attributes({attr::integers("strides", 1), attr::integers("dilations", 1), attr::integers("pads_before", 0),
                   attr::integers("pads_after", 0), attr::integer("groups", 1)})
      .composite(transposed_convolution)
      .sample({SampleInput{{2, 4, 9}}, SampleInput{{4, 5, 3}}}, {{"dilations", 2}, {"strides", 3}})
      .sample({SampleInput{{2, 4, 5, 6}}, SampleInput{{4, 3, 3, 3}}, SampleInput{{6}}},
              {{"strides", Axes{2, 1}}, {"pads_before", 1}, {"pads_after", Axes{-1, 1}}, {"groups", 2}});
}

}  // namespace ndg::core
