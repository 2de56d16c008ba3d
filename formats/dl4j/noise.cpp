// This reads the dropout on a layer's input, and the noise on its parameters.
#include "formats/dl4j/layers.h"

namespace ndg::core::dl4j {
namespace {

struct NoiseClass {
  std::string_view kind;
  const char* op_kind;
  const char* level;
  const char* schedule;
};

constexpr auto kNoises = std::to_array<NoiseClass>({
    {"alphadropout", "alpha_dropout", "p", "pschedule"},
    {"dropconnect", "drop_connect", "weightRetainProb", "weightRetainProbSchedule"},
    {"dropout", "dropout", "p", "pschedule"},
    {"gaussiandropout", "gaussian_dropout", "rate", "rateSchedule"},
    {"gaussiannoise", "gaussian_noise", "stddev", "stddevSchedule"},
    {"spatialdropout", "spatial_dropout", "p", "pschedule"},
});

// The network can still be run.
ValueId cannot_train(Network& network, const std::string& class_name, ValueId x) {
  network.training["unknownClass"] = class_name;
  return x;
}

ValueId with_distribution(Network& network, const Settings& noise, ValueId x) {
  const Settings given = noise.object("distribution");
  const std::string class_name = given.text("type", given.text("@class", ""));
  const auto is = [&](std::string_view name) { return class_name.ends_with(fmt::format(".{}Distribution", name)); };
  const auto add = [&](const char* distribution, const char* a, const char* b) {
    return network.call("Noise", {x},
                        {{"kind", noise.flag("additive", true) ? "add" : "multiply"},
                         {"distribution", distribution},
                         {"a", given.number(a)},
                         {"b", given.number(b)}});
  };
  if (is("Normal") || is("Gaussian")) return add("normal", "mean", "std");
  if (is("LogNormal")) return add("lognormal", "mean", "std");
  if (is("TruncatedNormal")) return add("truncated", "mean", "std");
  if (is("Uniform")) return add("uniform", "lower", "upper");
  if (is("Constant")) return add("uniform", "value", "value");
  if (is("Binomial")) return add("binomial", "numberOfTrials", "probabilityOfSuccess");
  return cannot_train(network, class_name, x);
}

ValueId with_noise(Network& network, const Settings& noise, ValueId x) {
  constexpr double kSeluAlpha = 1.6732632423543772;
  constexpr double kSeluScale = 1.0507009873554804;
  if (noise.kind() == "weightnoise") return with_distribution(network, noise, x);
  const auto* known = std::ranges::find(kNoises, noise.kind(), &NoiseClass::kind);
  if (known == kNoises.end()) return cannot_train(network, noise.class_name(), x);
  NamedAttributes attributes = {{"kind", known->op_kind}};
  if (noise.kind() == "alphadropout")
    attributes.emplace_back("a", -noise.number("alpha", kSeluAlpha) * noise.number("lambda", kSeluScale));
  if (!noise.has(known->schedule)) {
    attributes.emplace_back("level", noise.number(known->level));
    return network.call("Noise", {x}, attributes);
  }
  const ValueId level = network.optional_input(network.prefix + known->op_kind,
                                               array_of_scalars({0}, compute_type(network.options.dtype), {}), Dims());
  network.training["scheduledInputs"][network.graph.values[level].name] = noise.at(known->schedule);
  return network.call("Noise", {x, level}, attributes);
}

// Up to 0.9 a layer has only the chance to keep an element, of which 0 means no dropout.
ValueId with_old_dropout(Network& network, const Settings& layer, const char* kind, ValueId x) {
  const double kept = layer.number("dropOut", 0);
  return kept > 0 ? network.call("Noise", {x}, {{"kind", kind}, {"level", kept}}) : x;
}

}  // namespace

ValueId with_dropout(Network& network, const Settings& layer, ValueId x) {
  if (network.is_frozen || network.drops_weights) return x;
  return layer.has("idropout") ? with_noise(network, layer.instance("idropout"), x)
                               : with_old_dropout(network, layer, "dropout", x);
}

ValueId add_weights(Network& network, const Settings& layer, Parameter wanted) {
  const bool is_bias = wanted.kind == Parameter::Kind::Bias;
  const ValueId id = network.parameter(layer, std::move(wanted));
  if (network.is_frozen) return id;
  if (network.drops_weights && !is_bias) return with_old_dropout(network, layer, "drop_connect", id);
  if (!layer.has("weightNoise")) return id;
  const Settings noise = layer.instance("weightNoise");
  const bool applies = !is_bias || noise.flag("applyToBiases", false) || noise.flag("applyToBias", false);
  return applies ? with_noise(network, noise, id) : id;
}

ValueId add_matrix(Network& network, const Settings& layer, const std::string& key, int64_t rows, int64_t columns) {
  return add_weights(network, layer, {key, {rows, columns}, Parameter::Kind::Weight, true});
}

ValueId add_bias(Network& network, const Settings& layer, int64_t size, const std::string& key) {
  return layer.flag("hasBias", true) ? add_weights(network, layer, {key, {size}, Parameter::Kind::Bias}) : kAbsent;
}

}  // namespace ndg::core::dl4j
