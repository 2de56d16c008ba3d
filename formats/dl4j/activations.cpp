// This reads a layer's activation, from a class or from a name.
#include "formats/dl4j/layers.h"
#include "libnd4j/text.h"
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

std::vector<double> settings_of(const std::string& name, const Settings& given) {
  if (name == "elu") return {given.number("alpha", 1)};
  if (name == "lrelu") return {given.number("alpha", 0.01)};
  if (name == "thresholdedrelu") return {given.number("theta", 1)};
  if (name == "rrelu") return {(given.number("l", 1.0 / 8) + given.number("u", 1.0 / 3)) / 2};
  if (name != "relu" || !(given.has("threshold") || given.has("negativeSlope") || given.has("max"))) return {};
  std::vector settings = {given.number("threshold", 0), given.number("negativeSlope", 0)};
  if (given.has("max")) settings.push_back(given.number("max"));
  return settings;
}

}  // namespace

Activation::Activation(const Settings& layer, const std::string& key) {
  constexpr std::string_view kPrefix = "activation";
  Json no_settings = Json::object();
  if (layer.has(key) && layer.at(key).is_object()) {
    instance = layer.instance(key);
    name = instance->kind().substr(instance->kind().starts_with(kPrefix) ? kPrefix.size() : 0);
  } else {
    // Up to 0.7, and in SameDiff layers, there is only a name.
    const std::string given = layer.text(layer.has(key) ? key : "activationFunction", "identity");
    name = lower_case(given) == "leakyrelu" ? "lrelu" : lower_case(given) == "linear" ? "identity" : lower_case(given);
    if (!is_activation(name)) fail(Status::Unsupported, "the activation {:?} is not supported", given);
  }
  const Settings given = instance.value_or(Settings(no_settings));
  if (name == "gelu" && given.flag("precise", false)) name = "precisegelu";
  if (!is_activation(name)) name.clear();
  settings = settings_of(name, given);
  // A SameDiff layer's leaky ReLU has a slope of 0.
  if (key == "activation" && name == "lrelu") settings = {0};
}

NamedAttributes Activation::as_attributes(const std::string& attribute) const {
  if (name.empty())
    fail(Status::Unsupported, "a recurrent layer cannot have an activation of the class {}", instance->class_name());
  return {{attribute, name}, {attribute + "_settings", settings}};
}

ValueId activated(Network& network, const Activation& activation, ValueId x, int64_t softmax_axis) {
  if (activation.name.empty()) return network.call_custom(activation.instance.value(), {x});
  if (activation.name == "identity") return x;
  if (activation.name == "rrelu" && activation.instance && !network.is_frozen) {
    const Settings& range = *activation.instance;
    return network.call("Noise", {x},
                        {{"kind", "rrelu"}, {"a", range.number("l", 1.0 / 8)}, {"b", range.number("u", 1.0 / 3)}});
  }
  NamedAttributes attributes = activation.as_attributes();
  attributes.emplace_back("axis", softmax_axis);
  return network.call("Activation", {x}, attributes);
}

ValueId with_mask(Network& network, ValueId x, ValueId mask, bool channels_last) {
  return mask != kAbsent ? network.call("Mask", {x, mask}, {{"channels_last", channels_last}}) : x;
}

ValueId activated_under_mask(Network& network, const Activation& activation, ValueId x, ValueId mask) {
  if (mask != kAbsent) x = network.call("Mask", {x, mask}, {{"before_activation", true}});
  return with_mask(network, activated(network, activation, x), mask);
}

}  // namespace ndg::core::dl4j
