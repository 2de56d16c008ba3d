// This finds each layer's class, and has the layers that only wrap another or stand for a user's op.
#include "formats/dl4j/layers.h"

#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

const LayerClass* class_of(const Settings& layer) {
  for (const auto family : {dense_layers, output_layers, recurrent_layers, samediff_layers, window_layers}) {
    if (const LayerClass* found = find_class(family(), layer.kind())) return found;
  }
  return nullptr;
}

// Nothing says how a class lays its parameters out, unless they are those of DL4J's default initializer.
ValueIds parameters_of_custom(Network& network, const Settings& instance) {
  ValueIds ids;
  for (const auto& [key, id] : listed_parameters(network, instance)) ids.push_back(id);
  if (!ids.empty() || network.variables.empty()) return ids;
  if (network.variables != std::vector<std::string>{"W", "b"} || !instance.has("nin") || !instance.has("nout")) {
    fail(Status::Unsupported, "the class {} is not DL4J's own, and the file does not give the shapes of its parameters",
         instance.class_name());
  }
  ids.push_back(add_matrix(network, instance, "W", instance.size("nin"), instance.size("nout")));
  ids.push_back(add_bias(network, instance, instance.size("nout")));
  return ids;
}

}  // namespace

const LayerClass* find_class(std::span<const LayerClass> classes, std::string_view kind) {
  const auto found = std::ranges::find_if(
      classes, [&](const LayerClass& each) { return std::ranges::count(split(each.names, " "), kind) > 0; });
  return found != classes.end() ? &*found : nullptr;
}

Flow add_layer(Network& network, const Settings& layer, Flow x) {
  const size_t earlier = network.parameters.size();
  const bool passes_gradient = layer.kind() == "frozenlayerwithbackprop";
  if (passes_gradient || layer.kind() == "frozenlayer") {
    const Settings inner = layer.instance(layer.has("layer") ? "layer" : "underlying");
    return frozen(network, passes_gradient, x.is_trained, [&] { return add_layer(network, inner, x); });
  }
  const LayerClass* known = class_of(layer);
  if (known != nullptr && known->drops_input) x.value = with_dropout(network, layer, x.value);
  Flow y = known != nullptr ? known->add(network, layer, x) : add_custom(network, layer, {x});
  y.is_trained = x.is_trained || (network.parameters.size() > earlier && !network.is_frozen);
  return y;
}

Flow add_outer_layer(Network& network, const Settings& layer, Flow x) {
  const bool is_aligned = is_among(layer.kind(), {"convolution1dlayer", "convolution1d", "subsampling1dlayer",
                                                  "pooling1d", "simplernn", "lstm", "embeddingsequencelayer"});
  const std::optional<bool> channels_last = is_aligned ? std::optional(layer.channels_last()) : std::nullopt;
  if (channels_last && x.channels_last && channels_last != x.channels_last)
    x = x.with(network.call("PermuteExamples", {x.value}, {{"axes", Axes{2, 1}}}));
  Flow y = add_layer(network, layer, x);
  y.channels_last = channels_last;
  return y;
}

// The gradient is stopped only where it would reach a weight, so that a user can thaw a network's first layers.
Flow frozen(Network& network, bool passes_gradient, bool is_trained, const std::function<Flow()>& add) {
  const bool was_frozen = std::exchange(network.is_frozen, true);
  const bool had_updater = std::exchange(network.has_updater, network.has_updater && passes_gradient);
  Flow y = add();
  network.has_updater = had_updater;
  network.is_frozen = was_frozen;
  if (!passes_gradient && is_trained) y.value = network.call("stop_gradient", {y.value});
  y.is_trained = passes_gradient && is_trained;
  return y;
}

Flow add_custom(Network& network, const Settings& instance, const std::vector<Flow>& x) {
  ValueIds inputs;
  for (const Flow& each : x) inputs.push_back(each.value);
  for (const ValueId id : parameters_of_custom(network, instance)) inputs.push_back(id);
  return x.front().with(network.call_custom(instance, inputs));
}

}  // namespace ndg::core::dl4j
