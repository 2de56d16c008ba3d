// ONNX's conv and pool ops, which share the attributes that describe a sliding window.
#include "ops/onnx/conv_pool.h"

#include "ops/axes.h"

namespace ndg::core::onnx {
namespace {

enum AutoPad : uint8_t { NotSet, SameUpper, SameLower, Valid };

// A window's geometry, with the padding made explicit.
struct Geometry {
  Geometry(const Var& x, Dims sizes, const Call& call) : window(std::move(sizes)) {
    const size_t axes = window.size();
    require(axes > 0 && x.rank() == std::ssize(window) + 2,
            "expected an input of rank {} for the window {}, got the shape {}", axes + 2, window, x.shape());
    strides = per_axis(call, "strides", axes, 1);
    dilations = per_axis(call, "dilations", axes, 1);
    mode = call.text("auto_pad").empty() ? size_t{NotSet}
                                         : call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
    const Dims pads = mode == NotSet ? per_axis(call, "pads", 2 * axes, 0) : Dims(2 * axes);
    before = slice(pads, 0, std::ssize(window));
    after = slice(pads, std::ssize(window), std::ssize(pads));
  }

  Dim span(size_t axis) const { return (window[axis] - 1) * dilations[axis] + 1; }

  void share_padding(size_t axis, const Dim& total) {
    before[axis] = mode == SameUpper ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }

  Geometry& keep_sizes_if_asked(const Var& x) {
    for (size_t axis = 0; axis < window.size() && (mode == SameUpper || mode == SameLower); ++axis) {
      const Dim size = x.shape()[axis + 2];
      share_padding(axis, max((divide_up(size, strides[axis]) - 1) * strides[axis] + span(axis) - size, 0));
    }
    return *this;
  }

  // In ceil mode a last window may overhang the padding, unless it would start in the padding.
  Dims overhang(const Var& x, const Call& call) const {
    Dims extra(window.size());
    for (size_t axis = 0; axis < window.size() && call.flag("ceil_mode"); ++axis) {
      const Dim room = x.shape()[axis + 2] + before[axis] + after[axis] - span(axis);
      const Dim last_start = divide_up(room, strides[axis]) * strides[axis];
      if (last_start < x.shape()[axis + 2] + before[axis]) extra[axis] = last_start - room;
    }
    return extra;
  }

  NamedAttributes attributes(NamedAttributes others, const Dims& extra = {}) const {
    Dims ends = after;
    for (size_t axis = 0; axis < extra.size(); ++axis) ends[axis] = ends[axis] + extra[axis];
    others.insert(others.end(),
                  {{"strides", strides}, {"dilations", dilations}, {"pads_before", before}, {"pads_after", ends}});
    return others;
  }

  Dims window;
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
  size_t mode;
};

Dims window_of(const Var& weights) {
  require(weights.rank() >= 3, "input 'W': expected rank 3 or more, got the shape {}", weights.shape());
  return slice(weights.shape(), 2, weights.rank());
}

Var conv_transpose(const Inputs& x, const Call& call) {
  Geometry geometry(x[0], window_of(x[1]), call);
  const size_t axes = geometry.window.size();
  const Dims added = per_axis(call, "output_padding", axes, 0);
  Dims wanted = call.has("output_shape") ? call.sizes("output_shape") : Dims();
  if (wanted.size() == axes + 2) wanted = slice(wanted, 2, x[0].rank());
  require(wanted.empty() || wanted.size() == axes, "attribute 'output_shape': expected {} sizes, got {}", axes, wanted);
  for (size_t axis = 0; axis < axes; ++axis) {
    const Dim size = x[0].shape()[axis + 2];
    if (!wanted.empty() || geometry.mode == SameUpper || geometry.mode == SameLower) {
      const Dim whole = (size - 1) * geometry.strides[axis] + geometry.span(axis) + added[axis];
      const Dim total = whole - (wanted.empty() ? size * geometry.strides[axis] : wanted[axis]);
      geometry.share_padding(axis, max(total, 0));
      geometry.after[axis] = total - geometry.before[axis];
    }
    geometry.after[axis] = geometry.after[axis] - added[axis];
  }
  return invoke("transposed_convolution", x.all, geometry.attributes({{"groups", call.get("group")}}));
}

Geometry pool_geometry(const Var& x, const Call& call) {
  return Geometry(x, call.sizes("kernel_shape"), call).keep_sizes_if_asked(x);
}

Var sum_pool(const Var& x, const Geometry& geometry, const Dims& overhang) {
  return invoke("average_pool", {x},
                geometry.attributes({{"window", geometry.window}, {"count_padding", true}}, overhang)) *
         product(geometry.window).value();
}

// Returns the flat index of each window's first largest element.
Var indices_of_maxima(const Var& x, const Var& maxima, const Geometry& geometry, const Call& call) {
  constexpr int64_t kMaxTaps = 1 << 12;
  const int64_t taps = product(geometry.window).value();
  require(taps <= kMaxTaps, "output 'Indices': expected a window of at most {} elements, got {}", kMaxTaps, taps);
  const Dims overhang = geometry.overhang(x, call);
  Axes order = all_axes(x.rank());
  if (call.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  Var indices = permute(reshape(count_to(x.builder(), product(x.shape())), permuted(x.shape(), order)), order);
  Var values = x;
  const Var nowhere = size_value(x.builder(), -1);
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
    const Dim after = geometry.after[axis] + overhang[axis];
    indices = pad_axis(indices, axis + 2, geometry.before[axis], after, nowhere);
    values = pad_axis(values, axis + 2, geometry.before[axis], after);
  }
  Var result = nowhere;
  for (int64_t tap = taps - 1; tap >= 0; --tap) {
    const auto at_tap = [&](Var array) {
      for (int64_t axis = x.rank() - 3, rest = tap; axis >= 0; rest /= geometry.window[axis--].value()) {
        array = narrow(array, axis + 2, rest % geometry.window[axis].value() * geometry.dilations[axis],
                       maxima.size(axis + 2), geometry.strides[axis].value());
      }
      return array;
    };
    const Var index = at_tap(indices);
    const Var wins = compute("is maximum", {at_tap(values), maxima, index},
                             [](Terms& t) { return ((t[0] == t[1]) | is_nan(t[0])) & (t[2] >= 0); });
    result = select(wins, index, result);
  }
  return result;
}

Vars max_pool(const Inputs& x, const Call& call) {
  const Geometry geometry = pool_geometry(x[0], call);
  const Var maxima =
      invoke("max_pool", {x[0]}, geometry.attributes({{"window", geometry.window}}, geometry.overhang(x[0], call)));
  if (call.integer("output_count") < 2) return {maxima};
  return {maxima, indices_of_maxima(x[0], maxima, geometry, call)};
}

// Where the padding counts, PyTorch and ONNX Runtime leave the overhang out, and ONNX's reference counts it. The first
// holds for the windows that PyTorch has, which are those with no dilation.
Var average_pool(const Inputs& x, const Call& call) {
  Geometry geometry = pool_geometry(x[0], call);
  const Dims overhang = geometry.overhang(x[0], call);
  bool counts_padding = call.flag("count_include_pad");
  Var input = x[0];
  if (counts_padding && overhang != Dims(overhang.size()) && geometry.dilations == Dims(overhang.size(), 1)) {
    for (int64_t axis = 0; axis < input.rank() - 2; ++axis)
      input =
          pad_axis(input, axis + 2, std::exchange(geometry.before[axis], 0), std::exchange(geometry.after[axis], 0));
    counts_padding = false;
  }
  return invoke("average_pool", {input},
                geometry.attributes({{"window", geometry.window}, {"count_padding", counts_padding}}, overhang));
}

Var max_unpool(const Inputs& x, const Call& call) {
  call.expect_shape(1, x[0].shape());
  const Geometry geometry(x[0], call.sizes("kernel_shape"), call);
  Dims shape = x[0].shape();
  for (size_t axis = 0; axis < geometry.window.size(); ++axis) {
    shape[axis + 2] = (shape[axis + 2] - 1) * geometry.strides[axis] + geometry.window[axis] - geometry.before[axis] -
                      geometry.after[axis];
  }
  if (call.has("output_shape")) shape = call.sizes("output_shape");
  return reshape(put(flat(full(x.builder, {x[0].dtype(), shape}, 0)), x[1], x[0], "replace"), shape);
}

template <typename Sum>
Var p_norm(const Var& x, const Call& call, const Sum& sum) {
  const Var powers = invoke("pow", {invoke("abs", {widened(x)})}, {{"scalar", call.get("p")}});
  return cast(invoke("pow", {sum(powers)}, {{"scalar", 1 / call.number("p")}}), x.dtype());
}

Var over_image(const char* reduction, const Var& x) {
  require(x.rank() >= 2, "input 'X': expected rank 2 or more, got the shape {}", x.shape());
  const Axes all = all_axes(x.rank());
  return invoke(reduction, {x}, {{"axes", Axes(all.begin() + 2, all.end())}, {"keep_dims", true}});
}

OpDecl& declare_windowed(Registry& registry, const char* name, const char* doc, std::string_view inputs) {
  return declare(registry, name, doc, inputs,
                 {attr::text("auto_pad", "NOTSET"), attr::integers("kernel_shape").optional(),
                  attr::integers("strides", 1), attr::integers("dilations", 1), attr::integers("pads", 0)});
}

}  // namespace

OpDecl& declare_convolution(Registry& registry, const char* name, const char* doc, std::string_view inputs) {
  return declare_windowed(registry, name, doc, inputs).attributes({attr::integer("group", 1)});
}

NamedAttributes conv_attributes(const Var& x, const Var& weights, const Call& call) {
  return Geometry(x, window_of(weights), call).keep_sizes_if_asked(x).attributes({{"groups", call.get("group")}});
}

void declare_conv_pool(Registry& registry) {
  declare_convolution(registry, "Conv", "Convolution in any number of dimensions, with groups.", "X W B?")
      .composite([](const Inputs& x, const Call& call) {
        return invoke(ops::convolution, x.all, conv_attributes(x[0], x[1], call));
      })
      .sample({floats({2, 4, 5, 6}), floats({6, 2, 3, 3}), floats({6})}, {{"group", 2}, {"auto_pad", "SAME_UPPER"}});
  declare_convolution(registry, "ConvTranspose", "The transpose of a convolution, which enlarges its input.", "X W B?")
      .attributes({attr::integers("output_padding", 0), attr::integers("output_shape").optional()})
      .composite(conv_transpose)
      .sample({floats({2, 4, 5, 6}), floats({4, 3, 2, 2}), floats({3})}, {{"strides", 2}});

  const AttributeSpec ceil_mode = attr::flag("ceil_mode");
  const AttributeSpec p = attr::number("p", 2);
  declare_windowed(registry, "MaxPool", "The max of each window, and its flat index if that is asked for.", "X")
      .attributes({ceil_mode, attr::flag("storage_order"), attr::integer("output_count")})
      .composite(max_pool)
      .sample({floats({2, 4, 5, 6})}, {{"kernel_shape", Shape{3, 3}}, {"strides", 2}, {"output_count", 2}});
  declare_windowed(registry, "MaxUnpool", "Zeros, with each element at the flat index that MaxPool gave for it.",
                   "X I output_shape?")
      .attributes({attr::integers("output_shape").or_input(2).optional()})
      .composite(max_unpool)
      .sample({floats({1, 2, 1, 1}), all_equal({1, 2, 1, 1}, 5)}, {{"kernel_shape", Shape{2, 2}}});
  declare_windowed(registry, "AveragePool", "The mean of each window.", "X")
      .attributes({ceil_mode, attr::flag("count_include_pad")})
      .composite(average_pool)
      .sample({floats({2, 4, 5, 6})}, {{"kernel_shape", Shape{3, 3}}, {"strides", 2}, {"ceil_mode", true}});
  declare_windowed(registry, "LpPool", "The p-norm of each window.", "X")
      .attributes({ceil_mode, p})
      .composite([](const Inputs& x, const Call& call) {
        const Geometry geometry = pool_geometry(x[0], call);
        return p_norm(x[0], call,
                      [&](const Var& powers) { return sum_pool(powers, geometry, geometry.overhang(x[0], call)); });
      })
      .sample({floats({2, 4, 5, 6})}, {{"kernel_shape", Shape{3, 3}}, {"strides", 2}});
  declare(registry, "GlobalAveragePool", "The mean of each channel of each image.", "X")
      .composite([](const Inputs& x, const Call&) { return over_image("reduce_mean", x[0]); })
      .sample({floats({2, 4, 5, 6})});
  declare(registry, "GlobalMaxPool", "The max of each channel of each image.", "X")
      .composite([](const Inputs& x, const Call&) { return over_image("reduce_max", x[0]); })
      .sample({floats({2, 4, 5, 6})});
  declare(registry, "GlobalLpPool", "The p-norm of each channel of each image.", "X", {p})
      .composite([](const Inputs& x, const Call& call) {
        return p_norm(x[0], call, [](const Var& powers) { return over_image("reduce_sum", powers); });
      })
      .sample({floats({2, 4, 5, 6})});
}

}  // namespace ndg::core::onnx
