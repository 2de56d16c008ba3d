// These layers work along the axes of sequences, images and volumes.
#include "formats/dl4j/layers.h"
#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

enum WeightsFormat : uint8_t { WindowFirst, FiltersFirst };

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A layer of one dimension has lists of two, of which the first counts.
struct Window {
  Window(const Settings& layer, size_t axes, bool may_be_causal = false)
      : sizes(layer.sizes("kernelSize", axes, 1)), channels_last(layer.channels_last()) {
    const std::string mode = layer.text("convolutionMode", "Truncate");
    require(is_among(mode, {"Strict", "Truncate", "Same", "Causal"}), "convolutionMode: expected a mode, got {:?}",
            mode);
    attributes = {{"window", sizes},
                  {"strides", layer.sizes("stride", axes, 1)},
                  {"padding", layer.sizes("padding", axes, 0, 0)},
                  {"dilations", layer.sizes("dilation", axes, 1, 1)},
                  {"padding_mode", mode == "Same"                      ? 1
                                   : mode == "Causal" && may_be_causal ? 2
                                                                       : 0},
                  {"channels_last", channels_last}};
  }

  NamedAttributes with(const NamedAttributes& more) const {
    NamedAttributes all = attributes;
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  void expect_channels(Network& network, const Flow& x, int64_t channels) const {
    if (sizes.size() == 1) return network.expect_sequences(x, channels, channels_last);
    Dims shape(sizes.size() + 2, kAnySize);
    shape[channels_last ? sizes.size() + 1 : 1] = channels;
    network.expect(x, shape);
  }

  // Only a sequence is masked here, and a volume's mask is not pooled.
  Flow result(Network& network, const Flow& x, ValueId value) const {
    Flow y = x.with(value);
    if (sizes.size() < 3) y.mask = network.call_on_mask("PoolMask", {x.mask}, attributes);
    if (sizes.size() == 1) y.value = with_mask(network, value, y.mask, channels_last);
    return y;
  }

  Shape sizes;
  bool channels_last;
  NamedAttributes attributes;
};

// The bias comes first in the flat vector.
Flow convolve(Network& network, const Settings& layer, const Flow& x, const Window& window, const char* op,
              int64_t filters, WeightsFormat format, const std::vector<Parameter>& weights) {
  window.expect_channels(network, x, layer.size("nin"));
  const ValueId bias = add_bias(network, layer, filters);
  ValueIds inputs = {x.value};
  for (const Parameter& each : weights) inputs.push_back(add_weights(network, layer, each));
  inputs.push_back(bias);
  const ValueId sums = network.call(op, inputs, window.with({{"weights_format", int{format}}}));
  return window.result(network, x, activated(network, Activation(layer), sums));
}

// Up to 1.0.0-beta7 the weights were [filters, channels, window]. Later versions read the same numbers in reverse.
Flow convolution_1d(Network& network, const Settings& layer, const Flow& x) {
  const Window window(layer, 1, true);
  Shape shape = {layer.size("nout"), layer.size("nin"), window.sizes[0]};
  LayoutEvidence& evidence = network.evidence;
  if (std::ranges::count(shape, 1) < 2 && evidence.first_affected.empty())
    evidence.first_affected = fmt::format("the Convolution1D layer '{}'", network.vertex);
  const Axes kernel = layer.integers("kernelSize");
  evidence.is_new = evidence.is_new || (kernel.size() > 1 && kernel[1] > 1);
  evidence.is_old = evidence.is_old || !layer.json().contains("rnnDataFormat");
  const bool is_old = network.options.has_old_layouts;
  if (!is_old) std::ranges::reverse(shape);
  return convolve(network, layer, x, window, "conv1d", layer.size("nout"), is_old ? FiltersFirst : WindowFirst,
                  {{"W", shape}});
}

template <size_t Rank>
Flow convolution(Network& network, const Settings& layer, const Flow& x) {
  const Window window(layer, Rank);
  const Shape shape = joined({layer.size("nout"), layer.size("nin")}, window.sizes);
  return convolve(network, layer, x, window, Rank == 2 ? "conv2d" : "conv3dnew", shape[0], FiltersFirst,
                  {{"W", shape}});
}

Flow deconvolution_2d(Network& network, const Settings& layer, const Flow& x) {
  const Window window(layer, 2);
  const Shape shape = joined({layer.size("nin"), layer.size("nout")}, window.sizes);
  return convolve(network, layer, x, window, "deconv2d", shape[1], FiltersFirst, {{"W", shape}});
}

Flow deconvolution_3d(Network& network, const Settings& layer, const Flow& x) {
  const Window window(layer, 3);
  const Shape shape = joined(window.sizes, {layer.size("nout"), layer.size("nin")});
  return convolve(network, layer, x, window, "deconv3d", shape[3], WindowFirst, {{"W", shape}});
}

Flow depthwise(Network& network, const Settings& layer, const Flow& x) {
  const Window window(layer, 2);
  const Shape shape = joined(window.sizes, {layer.size("nin"), layer.size("depthMultiplier")});
  return convolve(network, layer, x, window, "depthwise_conv2d", shape[2] * shape[3], WindowFirst, {{"W", shape}});
}

Flow separable(Network& network, const Settings& layer, const Flow& x) {
  const Window window(layer, 2);
  const Shape shape = joined({layer.size("depthMultiplier"), layer.size("nin")}, window.sizes);
  return convolve(network, layer, x, window, "sconv2d", layer.size("nout"), FiltersFirst,
                  {{"W", shape}, {"pW", {layer.size("nout"), shape[0] * shape[1], 1, 1}}});
}

NamedAttributes pooling_of(const Settings& layer) {
  return {{"kind", layer.text("poolingType")}, {"p", layer.number("pnorm", 2)}};
}

template <size_t Rank>
Flow subsampling(Network& network, const Settings& layer, const Flow& x) {
  const Window window(layer, Rank);
  network.expect(x, Dims(Rank + 2, kAnySize));
  NamedAttributes attributes = pooling_of(layer);
  attributes.emplace_back("count_padding", Rank < 3 && layer.flag("avgPoolIncludePadInDivisor", true));
  return window.result(network, x, network.call("Pool", {x.value}, window.with(attributes)));
}

Flow global_pooling(Network& network, const Settings& layer, const Flow& x) {
  NamedAttributes attributes = pooling_of(layer);
  attributes.insert(attributes.end(), {{"axes", layer.integers("poolingDimensions")},
                                       {"keep_dims", !layer.flag("collapseDimensions", true)}});
  return {network.call("GlobalPool", {x.value, x.mask}, attributes)};
}

template <size_t Rank>
Flow upsampling(Network& network, const Settings& layer, const Flow& x) {
  network.expect(x, Dims(Rank + 2, kAnySize));
  return x.with(network.call("Upsample", {x.value},
                             {{"factors", layer.sizes("size", Rank, 1)}, {"channels_last", layer.channels_last()}}));
}

template <size_t Rank>
Flow pad_or_crop(Network& network, const Settings& layer, const Flow& x) {
  network.expect(x, Dims(Rank + 2, kAnySize));
  const bool crops = layer.kind().starts_with("cropping");
  Axes margins = layer.sizes(crops ? "cropping" : "padding", 2 * Rank, 0);
  for (int64_t& margin : margins) margin = crops ? -margin : margin;
  return x.with(network.call("Pad", {x.value}, {{"margins", margins}, {"channels_last", layer.channels_last()}}));
}

// Runs an op that takes only images with their channels last.
Flow with_channels_last(Network& network, const Settings& layer, const Flow& x, const char* op,
                        const NamedAttributes& attributes) {
  network.expect(x, Dims(4, kAnySize));
  const auto permuted = [&](ValueId value, const Axes& order) {
    return layer.channels_last() ? value : network.call("permute", {value}, {{"axes", order}});
  };
  return x.with(permuted(network.call(op, {permuted(x.value, {0, 2, 3, 1})}, attributes), {0, 3, 1, 2}));
}

Flow local_response_normalization(Network& network, const Settings& layer, const Flow& x) {
  return with_channels_last(network, layer, x, "lrn",
                            {{"radius", layer.integer("n") / 2},
                             {"bias", layer.number("k")},
                             {"alpha", layer.number("alpha")},
                             {"beta", layer.number("beta")}});
}

Flow space_to_batch(Network& network, const Settings& layer, const Flow& x) {
  Axes paddings;
  for (const Json& pair : layer.list("padding")) {
    Json holder = {{"padding", pair}};
    paddings = joined(paddings, Settings(holder).sizes("padding", 2, 0));
  }
  return with_channels_last(network, layer, x, "space_to_batch_nd",
                            {{"block", layer.sizes("blocks", 2, 1)}, {"paddings", paddings}});
}

Flow space_to_depth(Network& network, const Settings& layer, const Flow& x) {
  network.expect(x, Dims(4, kAnySize));
  return x.with(network.call("space_to_depth", {x.value},
                             {{"block", layer.size("blockSize")}, {"channels_last", layer.channels_last()}}));
}

constexpr auto kClasses = std::to_array<LayerClass>({
    {"convolution1dlayer convolution1d", convolution_1d, true},
    {"convolutionlayer convolution convolution2d", convolution<2>, true},
    {"convolution3d", convolution<3>, true},
    {"deconvolution2d", deconvolution_2d, true},
    {"deconvolution3d", deconvolution_3d, true},
    {"depthwiseconvolution2d", depthwise, true},
    {"separableconvolution2d", separable, true},
    {"subsampling1dlayer subsampling1d pooling1d", subsampling<1>},
    {"subsamplinglayer subsampling pooling2d", subsampling<2>},
    {"subsampling3dlayer", subsampling<3>, true},
    {"globalpoolinglayer globalpooling", global_pooling},
    {"upsampling1d", upsampling<1>, true},
    {"upsampling2d", upsampling<2>, true},
    {"upsampling3d", upsampling<3>, true},
    {"zeropadding1dlayer zeropadding1d cropping1d", pad_or_crop<1>},
    {"zeropaddinglayer zeropadding cropping2d", pad_or_crop<2>},
    {"zeropadding3dlayer cropping3d", pad_or_crop<3>},
    {"localresponsenormalization", local_response_normalization},
    {"spacetobatchlayer", space_to_batch, true},
    {"spacetodepthlayer", space_to_depth, true},
});

}  // namespace

std::span<const LayerClass> window_layers() { return kClasses; }

}  // namespace ndg::core::dl4j
