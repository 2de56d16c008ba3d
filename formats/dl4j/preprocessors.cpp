// A preprocessor changes the shape of what goes into a layer.
#include "formats/dl4j/layers.h"
#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

// Returns the shape of one image or volume. Only CnnToFeedForward and the preprocessors of volumes have a format.
Dims example_of(const Settings& given, bool channels_last) {
  Dims shape = {given.size("inputHeight"), given.size("inputWidth")};
  if (given.has("inputDepth")) shape.insert(shape.begin(), given.size("inputDepth"));
  shape.insert(channels_last ? shape.end() : shape.begin(), given.size("numChannels"));
  check_shape(shape);
  return shape;
}

bool is_last_in_volumes(const Settings& given) { return !given.flag("ncdhw", given.flag("isNCDHW", true)); }

// DL4J takes the sizes from the first input, if they are 0.
Flow flatten(Network& network, const Settings& given, const Flow& x) {
  const bool is_tensorflows = given.kind().starts_with("tensorflow");
  NamedAttributes attributes = {{"moves_channels_last", is_tensorflows}};
  if (given.integer("numChannels", 0) > 0 && !is_tensorflows) {
    const Dims example = example_of(given, given.channels_last() || is_last_in_volumes(given));
    network.expect(x, joined({kAnySize}, example), false);
    if (example.size() == 3) attributes.emplace_back("expected", example);
  }
  return x.with(network.call("Flatten", {x.value}, attributes));
}

Flow unflatten(Network& network, const Settings& given, const Flow& x) {
  const Dims example = example_of(given, is_last_in_volumes(given));
  network.expect(x, {kAnySize, product(example)}, false);
  return x.with(network.call("Unflatten", {x.value}, {{"shape", example}}));
}

Flow fold_time(Network& network, const Settings& given, const Flow& x) {
  network.expect_sequences(x, kAnySize, given.channels_last());
  Flow y = x.with(network.call("FoldTime", {x.value}, {{"channels_last", given.channels_last()}}));
  y.mask = network.call_on_mask("FoldTime", {x.mask}, {{"is_mask", true}});
  return y;
}

Flow unfold_time(Network& network, const Settings& given, const Flow& x) {
  network.expect(x, {kAnySize, kAnySize});
  Flow y =
      x.with(network.call("UnfoldTime", {x.value, network.first_input}, {{"channels_last", given.channels_last()}}));
  y.mask = network.call_on_mask("UnfoldTime", {x.mask, network.first_input}, {{"is_mask", true}});
  return y;
}

Flow rnn_to_cnn(Network& network, const Settings& given, const Flow& x) {
  network.expect_sequences(x, product(example_of(given, false)).value(), given.channels_last());
  return unflatten(network, given, fold_time(network, given, x));
}

Flow cnn_to_rnn(Network& network, const Settings& given, const Flow& x) {
  const ValueId rows = network.call("Flatten", {x.value}, {{"expected", example_of(given, false)}});
  return unfold_time(network, given, x.with(rows));
}

Flow composition(Network& network, const Settings& given, const Flow& x) {
  Flow y = x;
  for (Json& each : given.list("inputPreProcessors")) y = add_preprocessor(network, Settings::of_class(each), y);
  return y;
}

Flow reshape(Network& network, const Settings& given, const Flow& x) {
  const auto example = [&](const char* key) {
    Axes shape = given.integers(key);
    if (given.flag("hasMiniBatchDimension", false) && !shape.empty()) shape.erase(shape.begin());
    return shape;
  };
  const Axes usual = example("inputShape");
  if (!usual.empty() && std::ranges::min(usual) > 0) network.expect(x, joined({kAnySize}, to_dims(usual)), false);
  return x.with(network.call("ReshapeBatch", {x.value, network.first_input}, {{"shape", example("targetShape")}}));
}

Flow permute(Network& network, const Settings& given, const Flow& x) {
  return x.with(network.call("PermuteExamples", {x.value}, {{"axes", given.integers("permutationIndices")}}));
}

Flow standardize(Network& network, const Settings& given, const Flow& x) {
  const auto says = [&](const char* word) { return given.kind().find(word) != std::string::npos; };
  return x.keeping_shape(
      network.call("StandardizeColumns", {x.value}, {{"centres", says("zeromean")}, {"scales", says("unitvariance")}}));
}

Flow binomial_sampling(Network& network, const Settings& /*given*/, const Flow& x) {
  const ValueId chances = network.call("stop_gradient", {x.value});
  return x.keeping_shape(network.call("distribution_bernoulli", {chances}, {{"dtype", network.options.dtype}}));
}

// These names leave out "preprocessor" or "processor".
constexpr auto kClasses = std::to_array<LayerClass>({
    {"binomialsampling", binomial_sampling},
    {"cnntofeedforward cnn3dtofeedforward tensorflowcnntofeedforward kerasflattenrnn", flatten},
    {"cnntornn", cnn_to_rnn},
    {"composableinput", composition},
    {"feedforwardtocnn feedforwardtocnn3d", unflatten},
    {"feedforwardtornn", unfold_time},
    {"permute", permute},
    {"reshape", reshape},
    {"rnntocnn", rnn_to_cnn},
    {"rnntofeedforward", fold_time},
    {"unitvariance zeromean zeromeanandunitvariance", standardize},
});

}  // namespace

Flow add_preprocessor(Network& network, const Settings& preprocessor, const Flow& x) {
  std::string_view name = preprocessor.kind();
  // One class is spelt ZeroMeanPrePreProcessor.
  for (const std::string_view ending : {"processor", "pre", "pre"})
    name.remove_suffix(name.ends_with(ending) ? ending.size() : 0);
  const LayerClass* known = find_class(kClasses, name);
  return known != nullptr ? known->add(network, preprocessor, x) : x.with(network.call_custom(preprocessor, {x.value}));
}

}  // namespace ndg::core::dl4j
