// ND4J's forms of convolution and pooling, with its padding modes and layouts.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/nd4j/nn/windows.h"

namespace ndg::core {
namespace {

constexpr TypeSet kReal = TypeSet::Floating;

// Calls a general op on the first input, with ND4J's padding modes and data formats.
Var slide_as_nd4j(const char* op, Vars inputs, const Dims& window, NamedAttributes attributes, const Call& call) {
  inputs[0] = channels_first(inputs[0], call);
  const Sliding sliding(call, slice(inputs[0].shape(), 2, inputs[0].rank()), window);
  return channels_restored(invoke(op, inputs, sliding.attributes(std::move(attributes))), call);
}

// Returns the weights as [filters, channels, window...].
Var filters_first(const Var& weights, const Call& call) {
  const int64_t format = call.integer("weights_format");
  require(format >= 0 && format <= 2, "attribute 'weights_format': expected 0 to 2, got {}", format);
  Axes order = all_axes(weights.rank());
  if (format != 1) std::rotate(order.begin() + (format == 0 ? 0 : 1), order.end() - (format == 0 ? 2 : 1), order.end());
  if (format == 0) std::swap(order[0], order[1]);
  return permute(weights, order);
}

Dims checked_window(const Var& weights, const Inputs& x, const Call& call) {
  Dims window = slice(weights.shape(), 2, weights.rank());
  const Dims stated = call.has("window") ? per_axis(call, "window", window.size(), -1) : window;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    require(stated[axis] <= 0 || stated[axis] == window[axis],
            "input 'weights': expected a window of {}, got {} from the shape {}", stated, window, x[1].shape());
  }
  return window;
}

Var bias_vector(const Var& bias) { return bias ? flat(bias) : Var(); }

Var convolve_as_nd4j(const Inputs& x, const Call& call, int64_t axes, bool depthwise) {
  call.expect_rank(0, axes + 2);
  call.expect_rank(1, axes + 2);
  Var weights = filters_first(x[1], call);
  const Dims window = checked_window(weights, x, call);
  const Dim groups = depthwise ? weights.size(1) : 1;
  if (depthwise) {
    Axes order = all_axes(axes + 2);
    std::swap(order[0], order[1]);
    weights = reshape(permute(weights, order), joined({groups * weights.size(0), 1}, window));
  }
  return slide_as_nd4j("convolution", {x[0], weights, bias_vector(x[2])}, window, {{"groups", groups}}, call);
}

// ND4J needs the window stated. Where the weights do not show it either, it is -1.
void encode_window(Nd4jEncoding& call, const Node& node, int axes) {
  if (node.attributes.has("window")) return;
  std::erase_if(call.named, [](const auto& each) { return each.first == "window"; });
  const ValueId weights = node.inputs.size() > 1 ? node.inputs[node.op->has_attribute("input_shape") ? 0 : 1] : kAbsent;
  const Dims shape = weights != kAbsent ? call.graph->values[weights].shape.value_or(Dims()) : Dims();
  const int64_t format = node.attributes.integer("weights_format");
  const int first = format == 0 ? 0 : format == 1 ? 2 : 1;
  for (int axis = 0; axis < axes; ++axis)
    call.iargs[axis] = std::ssize(shape) == axes + 2 ? shape[first + axis].value() : -1;
}

struct SampleSizes {
  int64_t biases = 5;
  int64_t channels = 4;
  int64_t side = 7;
};

OpDecl& declare_nd4j_convolution(Registry& registry, const char* name, const char* doc, int axes,
                                 const SampleSizes& sizes) {
  const auto around = [&](const Shape& before, int64_t size, const Shape& after) {
    Shape shape = before;
    shape.insert(shape.end(), axes, size);
    shape.insert(shape.end(), after.begin(), after.end());
    return SampleInput{shape};
  };
  return declare_nd4j_window(
             registry, name,
             fmt::format("{} weights_format is 0 for [window..., channels, filters], 1 for [filters, channels, "
                         "window...] and 2 for [filters, window..., channels].",
                         doc),
             axes)
      .inputs({{"x", kReal}, {"weights", kReal}, optional("bias", kReal)})
      .attributes(
          {attr::flag("channels_last").iarg(4 * axes + 1), attr::integer("weights_format", 0).iarg(4 * axes + 2)})
      .irregular_saving([axes](Nd4jEncoding& call, const Node& node) { encode_window(call, node, axes); })
      .sample({around({2, sizes.channels}, sizes.side, {}), around({}, 3, {4, 5}), SampleInput{{sizes.biases}}},
              {{"padding", 1}})
      .sample({around({2}, 6, {sizes.channels}), around({5}, 3, {4})},
              {{"strides", 2}, {"padding_mode", 1}, {"channels_last", true}, {"weights_format", 2}});
}

OpDecl& declare_nd4j_pool(Registry& registry, const char* name, int axes, bool averages) {
  const char* general = averages ? "average_pool" : "max_pool";
  Shape shape(axes + 2, 7);
  shape[0] = 2;
  OpDecl& op = declare_nd4j_window(registry, name, fmt::format("{} in {} dimensions.", general, axes), axes);
  if (averages) op.attributes({attr::flag("count_padding").iarg(4 * axes + 1)});
  return op.inputs({{"x", averages ? TypeSet::Floating : TypeSet::Numeric}})
      .attributes({attr::flag("channels_last").iarg(4 * axes + 2)})
      .composite([=](const Inputs& x, const Call& call) {
        call.expect_rank(0, axes + 2);
        const Dims window = per_axis(call, "window", axes, 1);
        NamedAttributes attributes = {{"window", window}};
        if (averages) attributes.emplace_back("count_padding", call.get("count_padding"));
        return slide_as_nd4j(general, {x[0]}, window, attributes, call);
      })
      .sample({SampleInput{shape}}, {{"window", 3}, {"padding", 1}})
      .sample({SampleInput{shape}}, {{"window", 2}, {"strides", 2}, {"padding_mode", 1}, {"channels_last", true}});
}

Var deconvolve(const Inputs& x, const Call& call, int64_t axes) {
  call.expect_rank(0, axes + 2);
  call.expect_rank(1, axes + 2);
  const Var weights = filters_first(x[1], call);
  const Dims window = checked_window(weights, x, call);
  const Var image = channels_first(x[0], call);
  const Dims strides = per_axis(call, "strides", axes, 1);
  const Dims dilations = per_axis(call, "dilations", axes, 1);
  const int64_t mode = call.integer("padding_mode");
  require(mode == 0 || mode == 1, "attribute 'padding_mode': expected 0 or 1, got {}", mode);
  Dims before = mode == 0 ? per_axis(call, "padding", axes, 0) : Dims(axes);
  Dims after = before;
  for (int64_t axis = 0; mode == 1 && axis < axes; ++axis) {
    const Dim total = (window[axis] - 1) * dilations[axis] + 1 - strides[axis];
    before[axis] = max(total, 0) / 2;
    after[axis] = total - before[axis];
  }
  return channels_restored(
      invoke("transposed_convolution", {image, weights, bias_vector(x[2])},
             {{"strides", strides}, {"dilations", dilations}, {"pads_before", before}, {"pads_after", after}}),
      call);
}

Var pointwise(const Var& x, const Var& weights, const Var& bias, const Call& call) {
  return invoke(
      "conv2d", {x, weights, bias},
      {{"window", 1}, {"channels_last", call.get("channels_last")}, {"weights_format", call.get("weights_format")}});
}

// A third input with no fourth is the bias, unless it has the rank of weights.
Var separable(const Inputs& x, const Call& call) {
  const bool mixes = x[2] && (x[3] || x[2].rank() == 4);
  if (!mixes) return convolve_as_nd4j({x.builder, {x[0], x[1], x[2] ? x[2] : x[3]}}, call, 2, true);
  return pointwise(convolve_as_nd4j({x.builder, {x[0], x[1]}}, call, 2, true), x[2], x[3], call);
}

// The root's slope at 0 is taken as 0.
Var norm_pool(const Inputs& x, const Call& call) {
  call.expect_rank(0, 4);
  const Dims window = per_axis(call, "window", 2, 1);
  const Dim& p = call.size("p");
  require(p > 0, "attribute 'p': expected 1 or more, got {}", p);
  const Var powers = invoke("pow", {invoke("abs", {cast(x[0], compute_type(x[0].dtype()))})}, {{"scalar", p}});
  const Var means =
      slide_as_nd4j("average_pool", {powers}, window, {{"window", window}, {"count_padding", true}}, call);
  const Var norms =
      compute("root", {means, size_value(x.builder, product(window)), size_value(x.builder, p)}, [](Terms& t) {
        return select(t[0] == 0, 0, pow(select(t[0] == 0, 1, t[0]) * t[1], 1 / cast(t[2], t[0].dtype())));
      });
  return cast(norms, x[0].dtype());
}

void declare_convolutions(Registry& registry) {
  const auto plain = [](int64_t axes, bool depthwise) {
    return [=](const Inputs& x, const Call& call) { return convolve_as_nd4j(x, call, axes, depthwise); };
  };
  declare_nd4j_convolution(registry, "conv1d", "convolution in 1 dimension.", 1, {}).composite(plain(1, false));
  declare_nd4j_convolution(registry, "conv2d", "convolution in 2 dimensions.", 2, {}).composite(plain(2, false));
  declare_nd4j_convolution(registry, "conv3dnew", "convolution in 3 dimensions.", 3, {}).composite(plain(3, false));
  declare_nd4j_convolution(registry, "depthwise_conv2d", "conv2d in which each channel has filters of its own.", 2,
                           {.biases = 20})
      .composite(plain(2, true));
  declare_nd4j_convolution(registry, "sconv2d", "depthwise_conv2d, and then pointwise_conv2d if it has weights.", 2,
                           {.biases = 20})
      .inputs({{"x", kReal}, {"weights", kReal}, optional("point_weights", kReal), optional("bias", kReal)})
      .composite(separable)
      .sample({SampleInput{{2, 4, 6, 5}}, SampleInput{{3, 2, 4, 2}}, SampleInput{{1, 1, 8, 3}}, SampleInput{{3}}});
  for (const int axes : {2, 3}) {
    OpDecl& op = declare_nd4j_convolution(
        registry, axes == 2 ? "deconv2d" : "deconv3d",
        "The adjoint of the convolution that has these weights, so their filters are its input's channels.", axes,
        {.biases = 4, .channels = 5, .side = 2});
    op.composite([axes](const Inputs& x, const Call& call) { return deconvolve(x, call, axes); });
  }
  registry.declare("pointwise_conv2d", "conv2d with a window of 1.")
      .inputs({{"x", kReal}, {"weights", kReal}, optional("bias", kReal)})
      .attributes({attr::flag("channels_last").iarg(0), attr::integer("weights_format", 0).iarg(1)})
      .composite([](const Inputs& x, const Call& call) { return pointwise(x[0], x[1], x[2], call); })
      .sample({SampleInput{{2, 4, 6, 5}}, SampleInput{{1, 1, 4, 3}}, SampleInput{{3}}});
}

}  // namespace

void declare_nd4j_conv_pool(Registry& registry) {
  declare_convolutions(registry);
  declare_nd4j_pool(registry, "maxpool2d", 2, false).also({"MaxPool", "MaxPool2D", "maxpool"});
  declare_nd4j_pool(registry, "avgpool2d", 2, true).also({"AvgPool", "AvgPool2D", "avgpool"});
  declare_nd4j_pool(registry, "maxpool3dnew", 3, false);
  declare_nd4j_pool(registry, "avgpool3dnew", 3, true);
  declare_nd4j_window(registry, "pnormpool2d", "The p-norm of each window in 2 dimensions.", 2)
      .also({"PnormPool", "PnormPool2D", "pnormpool"})
      .inputs({{"x", kReal}})
      .attributes({attr::integer("p", 2).iarg(9), attr::flag("channels_last").iarg(10)})
      .composite(norm_pool)
      .sample({SampleInput{{2, 3, 7, 6}, -1, 1}}, {{"window", 3}, {"padding", 1}, {"p", 3}});
}

}  // namespace ndg::core
