// These are the layers that work on each example's features, and those that work on each element.
#include "formats/dl4j/layers.h"
#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

using Kind = Parameter::Kind;

Flow dense(Network& network, const Settings& layer, const Flow& x) {
  const ValueId sums = add_dense(network, layer, x);
  return x.with(activated_under_mask(network, Activation(layer), sums, x.mask));
}

// Only the encoder runs.
Flow autoencoder(Network& network, const Settings& layer, const Flow& x) {
  const ValueId sums = add_dense(network, layer, x);
  network.parameter(layer, {"vb", {layer.size("nin")}, Kind::Other, false, true});
  if (layer.kind() != "rbm") return x.with(activated(network, Activation(layer), sums));
  const std::string unit = layer.text("hiddenUnit", "BINARY");
  if (is_among(unit, {"IDENTITY", "LINEAR", "GAUSSIAN"})) return x.with(sums);
  return x.with(network.call(unit == "RECTIFIED" ? "relu" : unit == "SOFTMAX" ? "softmax" : "sigmoid", {sums}));
}

// Returns the count of numbers that describe the distribution of some data.
int64_t distribution_size(const Settings& distribution, int64_t data_size) {
  const std::string& kind = distribution.kind();
  if (kind.starts_with("gaussian")) return 2 * data_size;
  if (kind.starts_with("bernoulli") || kind.starts_with("exponential") || kind.starts_with("loss")) return data_size;
  if (!kind.starts_with("composite"))
    fail(Status::Unsupported, "the distribution's class {} is not DL4J's own", distribution.class_name());
  Json& parts = distribution.list("reconstructionDistributions");
  require(!parts.empty(), "reconstructionDistributions is empty");
  const Axes sizes = distribution.sizes("distributionSizes", parts.size(), 1);
  int64_t total = 0;
  for (size_t i = 0; i < sizes.size(); ++i) total += distribution_size(Settings::of_class(parts[i]), sizes[i]);
  return total;
}

// It gives the mean of the code. The rest of its parameters serve only for pretraining.
Flow variational_autoencoder(Network& network, const Settings& layer, const Flow& x) {
  const int64_t codes = layer.size("nout");
  int64_t width = layer.size("nin");
  network.expect(x, {kAnySize, width});
  const auto through = [&](const std::string& key, int64_t next, ValueId value) {
    const ValueId weights = add_matrix(network, layer, key + "W", width, next);
    return network.call("Dense", {value, weights, add_weights(network, layer, {key + "b", {next}, Kind::Bias})});
  };
  const auto unused = [&](const std::string& key, int64_t next) {
    network.parameter(layer, {key + "W", {width, next}, Kind::Weight, true, true});
    network.parameter(layer, {key + "b", {next}, Kind::Bias, false, true});
  };
  ValueId value = x.value;
  for (int i = 0; const int64_t next : layer.integers("encoderLayerSizes")) {
    value = activated(network, Activation(layer), through(fmt::format("e{}", i++), next, value));
    width = next;
  }
  value = activated(network, Activation(layer, "pzxActivationFn"), through("pZXMean", codes, value));
  unused("pZXLogStd2", codes);
  width = codes;
  for (int i = 0; const int64_t next : layer.integers("decoderLayerSizes")) {
    unused(fmt::format("d{}", i++), next);
    width = next;
  }
  unused("pXZ", distribution_size(layer.instance("outputDistribution"), layer.size("nin")));
  return x.with(value);
}

Flow embedding(Network& network, const Settings& layer, const Flow& x) {
  const bool over_time = layer.kind() == "embeddingsequencelayer";
  const bool channels_last = layer.channels_last();
  network.expect_ids(x, layer.size("nin"), over_time);
  const ValueId table = network.parameter(layer, {"W", {layer.size("nin"), layer.size("nout")}, Kind::Weight, true});
  const ValueId bias =
      layer.flag("hasBias", true) ? network.parameter(layer, {"b", {layer.size("nout")}, Kind::Bias}) : kAbsent;
  const ValueId rows =
      network.call("Embedding", {x.value, table, bias}, {{"over_time", over_time}, {"channels_last", channels_last}});
  return x.with(with_mask(network, activated(network, Activation(layer), rows), x.mask, channels_last));
}

Flow element_wise_multiplication(Network& network, const Settings& layer, const Flow& x) {
  const int64_t size = layer.size("nin");
  network.expect(x, {kAnySize, size});
  const ValueId product = network.call("multiply", {x.value, network.parameter(layer, {"W", {size}})});
  const ValueId sums = network.call("add", {product, network.parameter(layer, {"b", {size}, Kind::Bias})});
  return x.with(activated_under_mask(network, Activation(layer), sums, x.mask));
}

// DL4J gives this layer an activation, and does not apply it.
Flow batch_normalization(Network& network, const Settings& layer, const Flow& x) {
  const Shape channels = {layer.size("nout")};
  const bool is_locked = layer.flag("lockGammaBeta", false);
  const bool is_logarithm = layer.flag("useLogStd", false);
  const auto factor = [&](const char* key) {
    return is_locked ? kAbsent : network.parameter(layer, {key, channels, Kind::Other});
  };
  const ValueId gamma = factor("gamma");
  const ValueId beta = factor("beta");
  const ValueId mean = network.parameter(layer, {"mean", channels, Kind::Statistic});
  const ValueId spread = network.parameter(layer, {is_logarithm ? "log10stdev" : "var", channels, Kind::Statistic});
  Flow y = x;
  y.value = network.call("BatchNorm", {x.value, mean, spread, gamma, beta},
                         {{"channels_last", layer.channels_last()},
                          {"log_deviation", is_logarithm},
                          {"epsilon", layer.number("eps", 1e-5)},
                          {"decay", layer.number("decay", 0.9)}});
  // DL4J applies a locked gamma and beta only if both differ from their defaults.
  if (is_locked && layer.number("gamma", 1) != 1 && layer.number("beta", 0) != 0) {
    y.value = network.call("mul_scalar", {y.value}, {{"scalar", layer.number("gamma")}});
    y.value = network.call("add_scalar", {y.value}, {{"scalar", layer.number("beta")}});
  }
  return y;
}

Flow prelu(Network& network, const Settings& layer, const Flow& x) {
  Shape shape = layer.integers("inputShape");
  for (const int64_t axis : layer.integers("sharedAxes"))
    shape[checked_axis(axis - 1, std::ssize(shape), "sharedAxes")] = 1;
  return x.keeping_shape(network.call("PReLU", {x.value, network.parameter(layer, {"W", shape, Kind::Weight, true})}));
}

Flow activation(Network& network, const Settings& layer, const Flow& x) {
  return x.keeping_shape(activated(network, Activation(layer), x.value));
}

Flow mask(Network& network, const Settings& /*layer*/, const Flow& x) {
  return x.keeping_shape(with_mask(network, x.value, x.mask));
}

// DL4J masks only rows here, and fails on sequences.
Flow dropout(Network& network, const Settings& /*layer*/, const Flow& x) {
  return x.keeping_shape(x.mask != kAbsent ? network.call("Mask", {x.value, x.mask}, {{"only_rows", true}}) : x.value);
}

constexpr auto kClasses = std::to_array<LayerClass>({
    {"activationlayer activation", activation},
    {"autoencoder rbm", autoencoder},
    {"batchnormalization", batch_normalization},
    {"denselayer dense", dense, true},
    {"dropoutlayer dropout", dropout, true},
    {"elementwisemultiplicationlayer elementwisemult", element_wise_multiplication, true},
    {"embeddinglayer embedding embeddingsequencelayer", embedding},
    {"masklayer", mask},
    {"prelulayer", prelu, true},
    {"variationalautoencoder", variational_autoencoder},
});

}  // namespace

std::span<const LayerClass> dense_layers() { return kClasses; }

ValueId add_dense(Network& network, const Settings& layer, const Flow& x, bool over_time) {
  const int64_t inputs = layer.size("nin");
  const int64_t outputs = layer.size("nout");
  const bool channels_last = over_time && layer.channels_last();
  over_time ? network.expect_sequences(x, inputs, channels_last) : network.expect(x, {kAnySize, inputs});
  const ValueId weights = add_matrix(network, layer, "W", inputs, outputs);
  const ValueId bias = add_bias(network, layer, outputs);
  const ValueId gain = layer.flag("hasLayerNorm", false) ? network.parameter(layer, {"g", {outputs}}) : kAbsent;
  return network.call("Dense", {x.value, weights, bias, gain},
                      {{"over_time", over_time}, {"channels_last", channels_last}});
}

}  // namespace ndg::core::dl4j
