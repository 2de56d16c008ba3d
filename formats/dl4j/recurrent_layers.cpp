// These are the recurrent layers, and the wrappers that change how a layer goes through time.
#include "formats/dl4j/layers.h"

namespace ndg::core::dl4j {
namespace {

using Kind = Parameter::Kind;

NamedAttributes attributes_of(const Settings& layer) {
  NamedAttributes attributes = Activation(layer).as_attributes();
  attributes.emplace_back("channels_last", layer.channels_last());
  return attributes;
}

// The keys of the parameters end with `suffix`. Without one, the layer has a state that a session can keep.
ValueId add_lstm(Network& network, const Settings& layer, ValueId x, ValueId mask, const std::string& suffix = "") {
  const int64_t units = layer.size("nout");
  const bool has_peepholes = layer.kind() != "lstm";
  ValueIds inputs = {x, add_matrix(network, layer, "W" + suffix, layer.size("nin"), 4 * units)};
  inputs.push_back(add_matrix(network, layer, "RW" + suffix, units, 4 * units + (has_peepholes ? 3 : 0)));
  inputs.insert(inputs.end(), {add_weights(network, layer, {"b" + suffix, {4 * units}, Kind::Bias}), mask});
  NamedAttributes attributes = attributes_of(layer);
  attributes.emplace_back("peepholes", has_peepholes);
  if (layer.has("gateActivationFn"))
    std::ranges::move(Activation(layer, "gateActivationFn").as_attributes("gate_activation"),
                      std::back_inserter(attributes));
  if (!suffix.empty()) return network.call("LSTM", inputs, attributes, 3).front();
  const ValueId output = inputs.emplace_back(network.initial_state("h", units));
  const ValueId cell = inputs.emplace_back(network.initial_state("c", units));
  const ValueIds results = network.call("LSTM", inputs, attributes, 3);
  network.end_state(output, "h", results[1]);
  network.end_state(cell, "c", results[2]);
  return results[0];
}

Flow lstm(Network& network, const Settings& layer, const Flow& x) {
  network.expect_sequences(x, layer.size("nin"), layer.channels_last());
  return x.with(add_lstm(network, layer, x.value, x.imposes_mask ? x.mask : kAbsent));
}

ValueId reversed(Network& network, ValueId x, bool channels_last) {
  return network.call_on_mask("ReverseTime", {x}, {{"channels_last", channels_last}});
}

Flow graves_bidirectional(Network& network, const Settings& layer, const Flow& x) {
  const bool channels_last = layer.channels_last();
  network.expect_sequences(x, layer.size("nin"), channels_last);
  network.looks_ahead = true;
  const ValueId forward = add_lstm(network, layer, x.value, x.mask, "F");
  const ValueId mask = reversed(network, x.mask, channels_last);
  const ValueId backward = add_lstm(network, layer, reversed(network, x.value, channels_last), mask, "B");
  return x.with(network.call("add", {forward, reversed(network, backward, channels_last)}));
}

Flow simple_rnn(Network& network, const Settings& layer, const Flow& x) {
  const int64_t units = layer.size("nout");
  network.expect_sequences(x, layer.size("nin"), layer.channels_last());
  ValueIds inputs = {x.value, add_matrix(network, layer, "W", layer.size("nin"), units)};
  inputs.push_back(add_matrix(network, layer, "RW", units, units));
  inputs.insert(inputs.end(), {add_weights(network, layer, {"b", {units}, Kind::Bias}), x.mask});
  const ValueId state = inputs.emplace_back(network.initial_state("h", units));
  if (layer.flag("hasLayerNorm", false)) inputs.push_back(add_weights(network, layer, {"g", {2 * units}}));
  const ValueIds results = network.call("SimpleRnn", inputs, attributes_of(layer), 2);
  network.end_state(state, "h", results[1]);
  return x.with(results[0]);
}

// Returns the wrapped layer, if there is one.
std::optional<Settings> inner_of(const Settings& layer) {
  for (const char* key : {"underlying", "layer", "fwd"}) {
    if (layer.has(key)) return layer.instance(key);
  }
  return std::nullopt;
}

bool has_channels_last(const Settings& layer) {
  const std::optional<Settings> inner = inner_of(layer);
  return inner && layer.kind() != "timedistributed" ? has_channels_last(*inner) : layer.channels_last();
}

bool gives_last_step(const Settings& layer) {
  const std::optional<Settings> inner = inner_of(layer);
  return layer.kind() == "lasttimestep" || (inner && gives_last_step(*inner));
}

Flow bidirectional(Network& network, const Settings& layer, const Flow& x) {
  const bool channels_last = has_channels_last(layer);
  const bool is_over_time = !gives_last_step(layer);
  network.looks_ahead = true;
  const auto half = [&](const char* key, const Flow& given) {
    const std::string outer = std::exchange(network.prefix, network.prefix + key[0]);
    const Flow y = add_layer(network, layer.instance(key), given);
    network.prefix = outer;
    return y;
  };
  Flow y = half("fwd", x);
  Flow from_end = x;
  from_end.value = reversed(network, x.value, channels_last);
  from_end.mask = reversed(network, x.mask, channels_last);
  ValueId backward = half("bwd", from_end).value;
  if (is_over_time) backward = reversed(network, backward, channels_last);
  const std::string mode = layer.text("mode");
  const char* op = mode == "CONCAT" ? "concat" : mode == "MUL" ? "multiply" : mode == "ADD" ? "add" : "mergeavg";
  require(mode == "CONCAT" || mode == "MUL" || mode == "ADD" || mode == "AVERAGE", "mode: expected a mode, got {:?}",
          mode);
  y.value = network.call(op, {y.value, backward},
                         mode == "CONCAT" ? NamedAttributes{{"axis", channels_last ? -1 : 1}} : NamedAttributes());
  return y;
}

Flow last_time_step(Network& network, const Settings& layer, const Flow& x) {
  Flow given = x;
  given.imposes_mask = true;
  const Flow y = add_layer(network, layer.instance("underlying"), given);
  const ValueId mask = y.heeded_mask != kAbsent ? y.heeded_mask : x.mask;
  return {network.call("LastTimeStep", {y.value, mask}, {{"channels_last", has_channels_last(layer)}})};
}

Flow mask_zero(Network& network, const Settings& layer, const Flow& x) {
  Flow given = x;
  given.imposes_mask = true;
  given.mask = network.call("MaskOfValues", {x.value},
                            {{"value", layer.number("maskingValue", 0)}, {"channels_last", has_channels_last(layer)}});
  return {.value = add_layer(network, layer.instance("underlying"), given).value, .heeded_mask = given.mask};
}

Flow time_distributed(Network& network, const Settings& layer, const Flow& x) {
  const std::pair<std::string, AttributeValue> format = {"channels_last", layer.channels_last()};
  const Settings inner = layer.instance("underlying");
  if (inner.kind() == "denselayer") network.expect_sequences(x, inner.size("nin"), layer.channels_last());
  Flow steps = x.with(network.call("FoldTime", {x.value}, {format}));
  steps.mask = network.call_on_mask("FoldTime", {x.mask}, {{"is_mask", true}});
  Flow y = add_layer(network, inner, steps);
  y.value = network.call("UnfoldTime", {y.value, x.value}, {format});
  y.mask = y.mask != kAbsent ? x.mask : kAbsent;
  return y;
}

Flow repeat_vector(Network& network, const Settings& layer, const Flow& x) {
  network.expect(x, {kAnySize, kAnySize});
  return x.with(
      network.call("RepeatInTime", {x.value}, {{"count", layer.size("n")}, {"channels_last", layer.channels_last()}}));
}

constexpr auto kClasses = std::to_array<LayerClass>({
    {"bidirectional", bidirectional},
    {"gravesbidirectionallstm", graves_bidirectional},
    {"lasttimestep", last_time_step},
    {"lstm graveslstm", lstm, true},
    {"maskzerolayer", mask_zero},
    {"repeatvector", repeat_vector, true},
    {"simplernn", simple_rnn, true},
    {"timedistributed", time_distributed},
});

}  // namespace

std::span<const LayerClass> recurrent_layers() { return kClasses; }

}  // namespace ndg::core::dl4j
