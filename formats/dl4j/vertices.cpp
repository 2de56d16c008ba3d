// These are the vertices of a ComputationGraph.
#include <set>

#include "formats/dl4j/layers.h"
#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

using Flows = std::vector<Flow>;

ValueIds values_of(const Flows& x) {
  ValueIds values;
  for (const Flow& each : x) values.push_back(each.value);
  return values;
}

// An input with no mask counts everywhere, so the result then has none.
ValueId either_mask(Network& network, const Flows& x) {
  ValueIds masks;
  for (const Flow& each : x) {
    if (each.mask == kAbsent) return kAbsent;
    if (std::ranges::count(masks, each.mask) == 0) masks.push_back(each.mask);
  }
  return masks.size() == 1 ? masks.front() : network.call("EitherMask", masks);
}

Flow named_input(const Network& network, const Settings& vertex, const char* key) {
  if (!vertex.has(key)) return {};
  const auto found = network.inputs.find(vertex.text(key));
  require(found != network.inputs.end(), "{}: the network has no input '{}'", key, vertex.text(key));
  return found->second;
}

Flow layer(Network& network, const Settings& vertex, const Flows& x) {
  const Settings conf = vertex.object("layerConf");
  network.read_conf(conf);
  const Flow given =
      vertex.has("preProcessor") ? add_preprocessor(network, vertex.instance("preProcessor"), x[0]) : x[0];
  return add_outer_layer(network, conf.instance("layer"), given);
}

Flow element_wise(Network& network, const Settings& vertex, const Flows& x) {
  const std::string kind = vertex.text("op");
  require(is_among(kind, {"Add", "Average", "Subtract", "Product", "Max"}), "op: expected an operation, got {:?}",
          kind);
  const char* op = kind == "Subtract" ? "subtract" : kind == "Product" ? "multiply" : "add";
  ValueId value = x[0].value;
  if (kind == "Max") value = network.call("Maximum", values_of(x));
  for (size_t i = 1; i < x.size() && kind != "Max"; ++i) value = network.call(op, {value, x[i].value});
  if (kind == "Average") value = network.call("div_scalar", {value}, {{"scalar", x.size()}});
  return {value, either_mask(network, x)};
}

Flow merge(Network& network, const Settings& vertex, const Flows& x) {
  return {network.call("concat", values_of(x), {{"axis", vertex.integer("mergeAxis", 1)}}), either_mask(network, x)};
}

Flow subset(Network& network, const Settings& vertex, const Flows& x) {
  const int64_t first = vertex.integer("from");
  return x[0].with(network.call("narrow", {x[0].value},
                                {{"axis", 1}, {"start", first}, {"count", vertex.integer("to") - first + 1}}));
}

Flow stack(Network& network, const Settings& /*vertex*/, const Flows& x) {
  ValueIds inputs = values_of(x);
  const ValueId none = network.constant(array_of_scalars({1}, network.options.dtype, {}), network.vertex + "/no_mask");
  for (const Flow& each : x) inputs.push_back(each.mask != kAbsent ? each.mask : none);
  const ValueIds results = network.call("Stack", inputs, {}, 2);
  return {results[0], results[1]};
}

Flow unstack(Network& network, const Settings& vertex, const Flows& x) {
  const NamedAttributes part = {{"index", vertex.integer("from")}, {"count", vertex.size("stackSize")}};
  return {network.call("Unstack", {x[0].value}, part), network.call_on_mask("Unstack", {x[0].mask}, part)};
}

Flow reshape(Network& network, const Settings& vertex, const Flows& x) {
  const char* op = vertex.text("reshapeOrder", "c") == "f" ? "ReshapeByColumns" : "reshape";
  const ValueId value = network.call(op, {x[0].value}, {{"shape", vertex.integers("newShape")}});
  const AttributeValue shape = vertex.has("maskShape") ? vertex.integers("maskShape") : AttributeValue();
  return {value, network.call_on_mask("ReshapeMask", {x[0].mask, value}, {{"shape", shape}})};
}

Flow scale(Network& network, const Settings& vertex, const Flows& x) {
  return x[0].keeping_shape(network.call("mul_scalar", {x[0].value}, {{"scalar", vertex.number("scaleFactor")}}));
}

Flow shift(Network& network, const Settings& vertex, const Flows& x) {
  return x[0].keeping_shape(network.call("add_scalar", {x[0].value}, {{"scalar", vertex.number("shiftFactor")}}));
}

Flow l2_normalize(Network& network, const Settings& vertex, const Flows& x) {
  return x[0].keeping_shape(network.call(
      "L2Normalize", {x[0].value}, {{"axes", vertex.integers("dimension")}, {"epsilon", vertex.number("eps", 1e-8)}}));
}

Flow l2_distance(Network& network, const Settings& /*vertex*/, const Flows& x) {
  require(x.size() == 2, "expected 2 inputs, got {}", x.size());
  return x[0].with(network.call("L2Distance", values_of(x)));
}

Flow pool_helper(Network& network, const Settings& /*vertex*/, const Flows& x) {
  return x[0].with(network.call("Pad", {x[0].value}, {{"margins", Axes{-1, 0, -1, 0}}}));
}

Flow preprocessor(Network& network, const Settings& vertex, const Flows& x) {
  return add_preprocessor(network, vertex.instance("preProcessor"), x[0]);
}

Flow last_time_step(Network& network, const Settings& vertex, const Flows& x) {
  network.expect(x[0], Dims(3, kAnySize));
  return {network.call("LastTimeStep", {x[0].value, named_input(network, vertex, "maskArrayInputName").mask})};
}

Flow reverse_time_series(Network& network, const Settings& vertex, const Flows& x) {
  network.looks_ahead = true;
  const ValueId mask = named_input(network, vertex, "maskArrayInputName").mask;
  return x[0].keeping_shape(network.call("ReverseTime", {x[0].value, mask}));
}

Flow duplicate_to_time_series(Network& network, const Settings& vertex, const Flows& x) {
  vertex.at("inputName");
  const Flow like = named_input(network, vertex, "inputName");
  network.expect(x[0], {kAnySize, kAnySize});
  return {network.call("RepeatInTime", {x[0].value, like.input}), like.mask};
}

Flow frozen_vertex(Network& network, const Settings& vertex, const Flows& x) {
  return frozen(network, false, std::ranges::any_of(x, &Flow::is_trained),
                [&] { return add_vertex(network, vertex.instance("underlying"), x); });
}

struct VertexClass {
  std::string_view kind;
  Flow (*add)(Network&, const Settings&, const Flows&);
};

constexpr auto kClasses = std::to_array<VertexClass>({
    {"attentionvertex", add_attention_vertex},
    {"duplicatetotimeseriesvertex", duplicate_to_time_series},
    {"elementwisevertex", element_wise},
    {"frozenvertex", frozen_vertex},
    {"l2normalizevertex", l2_normalize},
    {"l2vertex", l2_distance},
    {"lasttimestepvertex", last_time_step},
    {"layervertex", layer},
    {"mergevertex", merge},
    {"poolhelpervertex", pool_helper},
    {"preprocessorvertex", preprocessor},
    {"reshapevertex", reshape},
    {"reversetimeseriesvertex", reverse_time_series},
    {"scalevertex", scale},
    {"shiftvertex", shift},
    {"stackvertex", stack},
    {"subsetvertex", subset},
    {"unstackvertex", unstack},
});

}  // namespace

Flow add_vertex(Network& network, const Settings& vertex, const Flows& x) {
  const size_t earlier = network.parameters.size();
  const auto* known = std::ranges::find(kClasses, vertex.kind(), &VertexClass::kind);
  Flow y = known != kClasses.end() ? known->add(network, vertex, x) : add_custom(network, vertex, x);
  if (is_among(vertex.kind(), {"elementwisevertex", "mergevertex", "stackvertex", "subsetvertex", "unstackvertex"})) {
    std::set<ValueId> inputs;
    for (const Flow& each : x) {
      inputs.insert(each.of_same_rank.begin(), each.of_same_rank.end());
      if (each.input != kAbsent) inputs.insert(each.input);
    }
    y.of_same_rank.assign(inputs.begin(), inputs.end());
  }
  if (!is_among(vertex.kind(), {"layervertex", "frozenvertex"}))
    y.is_trained =
        std::ranges::any_of(x, &Flow::is_trained) || (network.parameters.size() > earlier && !network.is_frozen);
  return y;
}

}  // namespace ndg::core::dl4j
