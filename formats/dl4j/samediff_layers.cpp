// DL4J defines these layers in SameDiff. Their configurations list their parameters' shapes.
#include "formats/dl4j/layers.h"

namespace ndg::core::dl4j {
namespace {

class Parameters {
 public:
  Parameters(Network& network, const Settings& layer) : listed_(listed_parameters(network, layer)) {}

  ValueId find(std::string_view key) const {
    const auto found = std::ranges::find(listed_, key, &std::pair<std::string, ValueId>::first);
    return found != listed_.end() ? found->second : kAbsent;
  }

  ValueId at(std::string_view key) const {
    require(find(key) != kAbsent, "the parameter '{}' is not listed", key);
    return find(key);
  }

  ValueIds with_projections(ValueIds inputs) const {
    if (find("Wq") != kAbsent) inputs.insert(inputs.end(), {at("Wq"), at("Wk"), at("Wv"), at("Wo")});
    return inputs;
  }

 private:
  std::vector<std::pair<std::string, ValueId>> listed_;
};

Flow self_attention(Network& network, const Settings& layer, const Flow& x) {
  network.expect_sequences(x, layer.size("nin"), false);
  const Parameters own(network, layer);
  const bool learns_queries = layer.kind() == "learnedselfattentionlayer";
  const ValueId queries = learns_queries ? own.at("Q") : x.value;
  const ValueId result = network.call("Attention", own.with_projections({queries, x.value, x.value, x.mask, kAbsent}));
  return learns_queries ? Flow{result} : x.with(result);
}

Flow recurrent_attention(Network& network, const Settings& layer, const Flow& x) {
  network.expect_sequences(x, layer.size("nin"), false);
  network.looks_ahead = true;
  const Parameters own(network, layer);
  return x.with(network.call("RecurrentAttention",
                             own.with_projections({x.value, own.at("W"), own.at("RW"), own.find("b"), x.mask}),
                             Activation(layer, "activation").as_attributes()));
}

// Up to 1.0.0-beta7, the layer of two dimensions took its patches by rows, which worked only for a square result.
template <size_t Rank>
Flow locally_connected(Network& network, const Settings& layer, const Flow& x) {
  const Axes sizes = layer.sizes("inputSize", Rank, 1);
  const Axes positions = layer.sizes("outputSize", Rank, 1);
  const bool channels_last = Rank == 2 && layer.channels_last();
  Dims shape = joined({kAnySize}, to_dims(sizes));
  shape.insert(channels_last ? shape.end() : shape.begin() + 1, layer.size("nin"));
  network.expect(x, shape);
  LayoutEvidence& evidence = network.evidence;
  if (Rank == 2 && std::ranges::min(positions) > 1) {
    if (evidence.first_affected.empty())
      evidence.first_affected = fmt::format("the LocallyConnected2D layer '{}'", network.vertex);
    evidence.is_new = evidence.is_new || positions.front() != positions.back();
    evidence.is_old = evidence.is_old || !layer.json().contains("format");
  }
  const Parameters own(network, layer);
  const ValueId sums = network.call("LocallyConnected", {x.value, own.at("W"), own.find("b")},
                                    {{"window", layer.sizes("kernel", Rank, 1)},
                                     {"strides", layer.sizes("stride", Rank, 1)},
                                     {"padding", layer.sizes("padding", Rank, 0)},
                                     {"input_sizes", sizes},
                                     {"positions", positions},
                                     {"by_columns", !network.options.has_old_layouts},
                                     {"channels_last", channels_last}});
  return x.with(activated(network, Activation(layer, "activation"), sums));
}

Flow primary_capsules(Network& network, const Settings& layer, const Flow& x) {
  network.expect(x, {kAnySize, layer.size("inputChannels"), kAnySize, kAnySize});
  const Parameters own(network, layer);
  ValueId value = network.call("conv2d", {x.value, own.at("weight"), own.find("bias")},
                               {{"strides", layer.sizes("stride", 2, 1)},
                                {"padding", layer.sizes("padding", 2, 0)},
                                {"dilations", layer.sizes("dilation", 2, 1)},
                                {"padding_mode", layer.text("convolutionMode", "") == "Same" ? 1 : 0}});
  if (layer.flag("useRelu", false)) {
    const double leak = layer.number("leak", 0);
    value = leak == 0 ? network.call("relu", {value}) : network.call("lrelu", {value}, {{"alpha", leak}});
  }
  const Axes shape = {-1, layer.size("capsuleDimensions")};
  return x.with(network.call("Squash", {network.call("ReshapeBatch", {value, value}, {{"shape", shape}})}));
}

Flow capsules(Network& network, const Settings& layer, const Flow& x) {
  network.expect(x, {kAnySize, layer.size("inputCapsules"), layer.size("inputCapsuleDimensions")});
  const Parameters own(network, layer);
  return x.with(network.call("Capsules", {x.value, own.at("weight"), own.find("bias")},
                             {{"capsules", layer.size("capsules")},
                              {"dimensions", layer.size("capsuleDimensions")},
                              {"routings", layer.size("routings")}}));
}

Flow capsule_strength(Network& network, const Settings& /*layer*/, const Flow& x) {
  return x.with(network.call("reduce_norm2", {x.value}, {{"axes", 2}}));
}

constexpr auto kClasses = std::to_array<LayerClass>({
    {"capsulelayer", capsules},
    {"capsulestrengthlayer", capsule_strength},
    {"locallyconnected1d", locally_connected<1>},
    {"locallyconnected2d", locally_connected<2>},
    {"primarycapsules", primary_capsules},
    {"recurrentattentionlayer", recurrent_attention},
    {"selfattentionlayer learnedselfattentionlayer", self_attention},
});

}  // namespace

std::span<const LayerClass> samediff_layers() { return kClasses; }

std::vector<std::pair<std::string, ValueId>> listed_parameters(Network& network, const Settings& layer) {
  std::vector<std::pair<std::string, ValueId>> listed;
  const char* key = layer.has("vertexParams") ? "vertexParams" : "layerParams";
  if (!layer.has(key)) return listed;
  for (const auto& [group, kind] :
       {std::pair("weightParams", Parameter::Kind::Weight), std::pair("biasParams", Parameter::Kind::Bias)}) {
    if (!layer.object(key).has(group)) continue;
    const Settings shapes = layer.object(key).object(group);
    for (const auto& entry : shapes.json().items())
      listed.emplace_back(entry.key(), network.parameter(layer, {entry.key(), shapes.integers(entry.key()), kind}));
  }
  return listed;
}

Flow add_attention_vertex(Network& network, const Settings& vertex, const std::vector<Flow>& x) {
  require(x.size() == 3, "expected queries, keys and values, got {} inputs", x.size());
  for (size_t i = 0; const char* key : {"ninQueries", "ninKeys", "ninValues"})
    network.expect_sequences(x[i++], vertex.size(key), false);
  const Parameters own(network, vertex);
  const ValueId result =
      network.call("Attention", own.with_projections({x[0].value, x[1].value, x[2].value, x[1].mask, x[2].mask}));
  return x[0].with(with_mask(network, result, x[0].mask));
}

}  // namespace ndg::core::dl4j
