// Transposed convolution by polyphase (sub-pixel) decomposition. With a stride of s, each of the s phases of the result
// is an ordinary convolution of the input with every s-th weight. Phases with as many weights are one convolution with
// more filters, whose channels are then interleaved along the axis. Padding the shorter phases with zeros would let a
// NaN or an infinity reach results whose windows lack it.
#include <map>
#include <numeric>

#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr int64_t kAnyPadding = -(int64_t{1} << 40);

// Describes neighbouring phases along one axis. Tap t of phase p is weight first + p + t step, and it adds input i to
// the block i + delay + t dilation of the result. A block has one element of each phase.
struct Phases {
  int64_t count;
  int64_t taps = 0;
  int64_t first = 0;
  int64_t step = 1;
  int64_t dilation = 1;
  int64_t delay = 0;
};

std::vector<Phases> phases_of(int64_t size, int64_t stride, int64_t dilation) {
  const int64_t common = std::gcd(stride, dilation);
  const int64_t step = stride / common;
  std::map<int64_t, Phases> by_phase;
  for (int64_t first = 0; first < std::min(size, step); ++first) {
    const Dim position = Dim(first) * dilation;
    by_phase[position.value() % stride] = {
        1, ceil_divide(size - first, step), first, step, dilation / common, position.value() / stride};
  }
  std::vector<Phases> runs;
  int64_t next = 0;
  for (const auto& [phase, own] : by_phase) {
    if (phase > next) runs.push_back({phase - next});
    next = phase + 1;
    const auto continues = [&](const Phases& run) {
      return run.taps == own.taps && run.delay == own.delay && run.first + run.count == own.first;
    };
    if (!runs.empty() && continues(runs.back())) {
      ++runs.back().count;
    } else {
      runs.push_back(own);
    }
  }
  if (next < stride) runs.push_back({stride - next});
  return runs;
}

class PhaseConvolutions {
 public:
  PhaseConvolutions(const Var& x, Var weights, const Dim& groups, const Dims& strides, const Dims& dilations)
      // In NHWC, interleaving the phases moves whole runs of channels.
      : image_(move_axis(invoke("contiguous", {move_axis(x, 1, -1)}), -1, 1)),
        weights_(std::move(weights)),
        groups_(groups) {
    for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
      const int64_t size = weights_.size(axis + 2).value();
      runs_.push_back(phases_of(size, strides[axis].value(), dilations[axis].value()));
      blocks_.push_back(x.size(axis + 2) + (size - 1) * dilations[axis] / strides[axis]);
    }
  }

  // Returns [batch, blocks, phases, blocks, phases..., groups, filters / groups]. `chosen` fixes one run of phases
  // along each of the first axes.
  Var interleaved(std::vector<Phases> chosen = {}) const {
    const int64_t axis = std::ssize(chosen);
    if (axis == std::ssize(runs_)) return convolved(chosen);
    Vars parts;
    chosen.emplace_back();
    for (const Phases& run : runs_[axis]) {
      chosen.back() = run;
      parts.push_back(interleaved(chosen));
    }
    return parts.size() == 1 ? parts.front() : concat(parts, 2 + 2 * axis);
  }

 private:
  // Rearranges [channels, filters / groups, window...] as [groups phases... filters / groups, channels / groups,
  // taps...].
  Var weights_for(const std::vector<Phases>& chosen) const {
    const int64_t axes = std::ssize(chosen);
    Var weights = weights_;
    Dims taps(axes);
    Dim filters = groups_ * weights_.size(1);
    for (int64_t axis = axes - 1; axis >= 0; --axis) {
      const Phases& run = chosen[axis];
      const int64_t width = run.taps > 1 ? run.step : run.count;
      weights = pad_axis(weights, axis + 2, -run.first, run.first + run.taps * width - weights.size(axis + 2));
      weights = narrow(with_axis_split(weights, axis + 2, {run.taps, width}), axis + 3, 0, run.count);
      weights = flipped(weights, axis + 2);
      taps[axis] = run.taps;
      filters = filters * run.count;
    }
    const Dim channels = weights.size(0) / groups_;
    Axes order = {0};
    for (int64_t axis = 0; axis < axes; ++axis) order.push_back(4 + 2 * axis);
    order.insert(order.end(), {2, 1});
    for (int64_t axis = 0; axis < axes; ++axis) order.push_back(3 + 2 * axis);
    return reshape(permute(with_axis_split(weights, 0, {groups_, channels}), order), joined({filters, channels}, taps));
  }

  Var convolved(const std::vector<Phases>& chosen) const {
    const int64_t axes = std::ssize(chosen);
    Dims counts;
    Dims dilations;
    Dims before;
    Dims after;
    Axes order = {0};
    for (int64_t axis = 0; axis < axes; ++axis) {
      const Phases& run = chosen[axis];
      counts.push_back(run.count);
      dilations.push_back(run.dilation);
      before.push_back((run.taps - 1) * run.dilation + run.delay);
      after.push_back(blocks_[axis] - image_.size(axis + 2) - run.delay);
      order.insert(order.end(), {3 + axes + axis, 2 + axis});
    }
    order.insert(order.end(), {1, 2 + axes});
    const Dims channels = joined(joined({groups_}, counts), {weights_.size(1)});
    if (std::ranges::count(chosen, 0, &Phases::taps) > 0) {
      const Dims shape = permuted(joined(joined({image_.size(0)}, channels), blocks_), order);
      return full(image_.builder(), {promote(image_.dtype(), weights_.dtype()), shape}, 0);
    }
    const Var phases =
        invoke("convolution", {image_, weights_for(chosen)},
               {{"groups", groups_}, {"dilations", dilations}, {"pads_before", before}, {"pads_after", after}});
    return permute(with_axis_split(phases, 1, channels), order);
  }

  Var image_;
  Var weights_;
  Dim groups_;
  std::vector<std::vector<Phases>> runs_;
  Dims blocks_;
};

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

  require(product(slice(x[1].shape(), 2, axes + 2)) > 0, "input 'weights': expected a window that is not empty, got {}",
          x[1].shape());

  Var result = PhaseConvolutions(x[0], x[1], groups, strides, dilations).interleaved();
  Dims shape = {x[0].size(0)};
  for (int64_t axis = 0; axis < axes; ++axis) shape.push_back(result.size(1 + 2 * axis) * strides[axis]);
  result = reshape(result, joined(shape, {filters}));
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Dim whole = (x[0].size(axis + 2) - 1) * strides[axis] + (x[1].size(axis + 2) - 1) * dilations[axis] + 1;
    require(whole - before[axis] - after[axis] >= 0, "the padding {} and {} is larger than the result", before, after);
    result = pad_axis(result, axis + 1, 0 - before[axis], whole - after[axis] - result.size(axis + 1));
  }
  return move_axis(x[2] ? result + x[2] : result, -1, 1);
}

}  // namespace

void declare_transposed_conv(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  registry
      .declare("transposed_convolution",
               "The adjoint of convolution, with [channels, filters / groups, window...] weights. The padding is cut "
               "from the result, and adds to it where it is negative.")
      .inputs({{"x", kReal}, {"weights", kReal}, optional("bias", kReal)})
      .attributes({attr::integers("strides", 1), attr::integers("dilations", 1), attr::integers("pads_before", 0),
                   attr::integers("pads_after", 0), attr::integer("groups", 1)})
      .composite(transposed_convolution)
      .sample({SampleInput{{2, 4, 9}}, SampleInput{{4, 5, 3}}}, {{"dilations", 2}, {"strides", 3}})
      .sample({SampleInput{{2, 4, 5, 6}}, SampleInput{{4, 3, 3, 3}}, SampleInput{{6}}},
              {{"strides", Axes{2, 1}}, {"pads_before", 1}, {"pads_after", Axes{-1, 1}}, {"groups", 2}});
}

}  // namespace ndg::core
