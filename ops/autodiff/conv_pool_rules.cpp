// The gradients of conv and pool. Three of them are internal ops, so that a back end can have a kernel for each.
#include <limits>

#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Dims spatial_sizes(const Var& x) { return slice(x.shape(), 2, x.rank()); }
Dims sizes_named(const Backward& at, const char* name) { return per_axis(at.call, name, at.x[0].rank() - 2, 0); }

// Returns how much of the padded input the windows cover, along each axis.
Dims covered(const Backward& at, const Dims& window) {
  const Dims strides = sizes_named(at, "strides");
  const Dims dilations = sizes_named(at, "dilations");
  Dims sizes = spatial_sizes(at.y[0]);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = (sizes[axis] - 1) * strides[axis] + (window[axis] - 1) * dilations[axis] + 1;
  return sizes;
}

// Returns how far the windows reach past the input's end, which is negative if they stop short.
Dims overhang(const Backward& at, const Dims& window) {
  const Dims before = sizes_named(at, "pads_before");
  Dims sizes = covered(at, window);
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = sizes[axis] - before[axis] - at.x[0].size(axis + 2);
  return sizes;
}

// The weights' gradient is a convolution in which the examples are the channels, and the result's gradient is the
// window.
Var conv_weights_gradient(const Inputs& inputs, const Call& call) {
  const Backward at{call, {inputs[0], inputs[1]}, {inputs[2]}, {inputs[2]}};
  const Var& x = at.x[0];
  const Dim& groups = at.call.size("groups");
  const Dim& channels = at.x[1].size(1);
  const Var by_group = reshape(x, joined({x.size(0), groups, channels}, spatial_sizes(x)));
  const Var images =
      reshape(move_axis(move_axis(by_group, 0, 1), 2, 0), joined({channels, groups * x.size(0)}, spatial_sizes(x)));
  Dims after = overhang(at, spatial_sizes(at.x[1]));
  for (Dim& size : after) size = max(size, 0);
  Var result = invoke("convolution", {images, move_axis(at.dy[0], 0, 1)},
                      {{"groups", groups},
                       {"strides", sizes_named(at, "dilations")},
                       {"dilations", sizes_named(at, "strides")},
                       {"pads_before", sizes_named(at, "pads_before")},
                       {"pads_after", after}});
  for (int64_t axis = 2; axis < x.rank(); ++axis) result = narrow(result, axis, 0, at.x[1].size(axis));
  return move_axis(result, 0, 1);
}

// Lays out a pool's windows as [batch, channels, windows, taps, windows, taps...].
class Windows {
 public:
  explicit Windows(const Backward& at)
      : size(sizes_named(at, "window")),
        before_(sizes_named(at, "pads_before")),
        after_(overhang(at, size)),
        covered_(covered(at, size)) {
    Builder& builder = at.x[0].builder();
    shape = result_shape = slice(at.y[0].shape(), 0, 2);
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const Dim& count = at.y[0].size(axis + 2);
      positions_.push_back(expand(count_to(builder, count), 1) * sizes_named(at, "strides")[axis].value() +
                           count_to(builder, size[axis]) * sizes_named(at, "dilations")[axis].value());
      shape = joined(shape, {count, size[axis]});
      result_shape = joined(result_shape, {count, 1});
    }
  }

  Var of(Var x, const Var& padding) const {
    for (int64_t axis = std::ssize(size) - 1; axis >= 0; --axis)
      x = take(pad_axis(x, axis + 2, before_[axis], after_[axis], padding), positions_[axis], axis + 2);
    return x;
  }

  Var added_back(Var windows) const {
    for (int64_t axis = 0; axis < std::ssize(size); ++axis) {
      const Dims sizes = joined(joined(slice(windows.shape(), 0, axis + 2), {covered_[axis]}),
                                slice(windows.shape(), axis + 4, windows.rank()));
      windows = invoke("put", {full(windows.builder(), {windows.dtype(), sizes}, 0), positions_[axis], windows},
                       {{"axis", axis + 2}, {"combine", "add"}});
      windows = pad_axis(windows, axis + 2, 0 - before_[axis], 0 - after_[axis]);
    }
    return windows;
  }

  Dims size;
  Dims shape;
  Dims result_shape;  // This is `shape` with one tap along each axis.

 private:
  Dims before_;
  Dims after_;
  Dims covered_;
  Vars positions_;
};

Var conv_input_gradient(const Inputs& x, const Call& call) {
  const Backward at{call, {x[0], x[1]}, {x[2]}, {x[2]}};
  return invoke("transposed_convolution", {at.dy[0], at.x[1]},
                {{"groups", at.call.get("groups")},
                 {"strides", at.call.get("strides")},
                 {"dilations", at.call.get("dilations")},
                 {"pads_before", at.call.get("pads_before")},
                 {"pads_after", overhang(at, spatial_sizes(at.x[1]))}});
}

// The first of equal maxima gets the whole gradient, as in ND4J and PyTorch.
Var max_pool_input_gradient(const Inputs& x, const Call& call) {
  const Backward at{call, {x[0]}, {x[1]}, {x[1]}};
  const Windows windows(at);
  Axes tap_axes;
  Dims tap_shape;
  for (const Dim& size : windows.size) {
    tap_axes.push_back(std::ssize(tap_shape) + 3);
    tap_shape = joined(tap_shape, {1, size});
  }
  const Var elements = windows.of(at.x[0], number_like(at.x[0], -std::numeric_limits<double>::infinity()));
  const Var chosen = invoke("argmax", {elements}, {{"axes", tap_axes}, {"keep_dims", true}});
  const Var taps = reshape(count_to(chosen.builder(), product(tap_shape)), tap_shape);
  return windows.added_back(
      select(invoke("equals", {chosen, taps}), reshape(at.dy[0], windows.result_shape), number_like(at.dy[0], 0)));
}

}  // namespace

void declare_conv_gradients(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const SampleInput image{{2, 4, 9, 8}};
  // Kernels are compared with these bodies in half types too, so the totals must stay near 1.
  const auto small = [](const Shape& shape) { return SampleInput{shape, -0.5, 0.5}; };
  const auto of_conv = [&](OpDecl& op) -> OpDecl& {
    op.attribute_specs = registry.declared("convolution").attribute_specs;
    return op.inputs({{"x", kReal}, {"weights", kReal}, {"gradient", kReal}})
        .sample({small(image.shape), small({6, 4, 3, 3}), small({2, 6, 5, 4})},
                {{"strides", 2}, {"pads_before", 1}, {"pads_after", 1}})
        .sample({small(image.shape), small({6, 2, 3, 3}), small({2, 6, 4, 8})},
                {{"strides", Axes{2, 1}}, {"pads_before", Axes{0, 1}}, {"pads_after", 1}, {"groups", 2}})
        .sample({small({2, 4, 9}), small({5, 4, 3}), small({2, 5, 5})}, {{"dilations", 2}});
  };
  of_conv(registry.declare_internal(ops::convolution_input_gradient, "convolution_input_gradient",
                                    "The gradient of the input of convolution."))
      .composite(conv_input_gradient);
  of_conv(registry.declare_internal(ops::convolution_weights_gradient, "convolution_weights_gradient",
                                    "The gradient of the weights of convolution."))
      .composite(conv_weights_gradient);

  OpDecl& of_pool =
      registry.declare_internal(ops::max_pool_gradient, "max_pool_gradient", "The gradient of the input of max_pool.");
  of_pool.attribute_specs = registry.declared("max_pool").attribute_specs;
  of_pool.inputs({{"x", kReal}, {"gradient", kReal}})
      .composite(max_pool_input_gradient)
      .sample({image, SampleInput{{2, 4, 5, 4}}},
              {{"window", 3}, {"strides", 2}, {"pads_before", 1}, {"pads_after", 1}})
      .sample({image, SampleInput{{2, 4, 4, 4}}}, {{"window", 2}, {"strides", 2}})
      .sample({SampleInput{{2, 4, 9}}, SampleInput{{2, 4, 5}}}, {{"window", 3}, {"dilations", 2}});
}

namespace rules {

Var convolution(const Backward& at, size_t input) {
  if (product(at.y[0].shape()) == 0) return {};
  if (input == 2) {
    Axes others = all_axes(at.y[0].rank());
    others.erase(others.begin() + 1);
    return invoke("reduce_sum", {at.dy[0]}, {{"axes", others}});
  }
  const OpDecl& op = declaration_of(input == 0 ? ops::convolution_input_gradient : ops::convolution_weights_gradient);
  return at.x[0].builder().call(op, {at.x[0], at.x[1], at.dy[0]}, at.call).front();
}

Var max_pool(const Backward& at, size_t /*input*/) {
  return at.x[0].builder().call(declaration_of(ops::max_pool_gradient), {at.x[0], at.dy[0]}, at.call).front();
}

Var average_pool(const Backward& at, size_t /*input*/) {
  const Windows windows(at);
  Var share = at.dy[0] * (1.0 / static_cast<double>(product(windows.size).value()));
  if (!at.call.flag("count_padding")) {
    Attributes counting = at.call;
    counting.set(counting.index_of("count_padding"), true);
    Builder& builder = share.builder();
    const Var ones = full(builder, {share.dtype(), joined({1, 1}, spatial_sizes(at.x[0]))}, 1);
    share = invoke("divide_no_nan", {share, builder.call(at.call.op(), {ones}, counting).front()});
  }
  return windows.added_back(broadcast_to(core::reshape(share, windows.result_shape), windows.shape));
}

}  // namespace rules
}  // namespace ndg::core
