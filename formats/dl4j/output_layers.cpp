// These layers end a network. Each gives a result, and, if it is one of the network's outputs, a loss.
#include "formats/dl4j/json_array.h"
#include "formats/dl4j/layers.h"
#include "libnd4j/text.h"
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

using Kind = Parameter::Kind;

NDArray array_in(const Settings& owner, const std::string& key) {
  return within(key, [&] { return read_json_array(owner.at(key)); });
}

// The name is empty if the class is a user's.
struct Loss {
  Loss(const Settings& layer, const std::string& key) {
    if (layer.has(key)) {
      instance = layer.instance(key);
      name = instance->kind().substr(instance->kind().starts_with("loss") ? 4 : 0);
    } else {
      // Up to 0.6 there is only a name.
      name = lower_case(layer.text("lossFunction", "L2"));
      name = name == "xent" ? "binaryxent" : name == "squared_loss" ? "l2" : name;
    }
    class_name = instance ? instance->class_name() : name;
    if (!is_loss(name)) name.clear();
    const auto setting_of = [&](const char* own, double usual) {
      return instance ? instance->number(own, usual) : usual;
    };
    setting = name == "binaryxent" ? setting_of("clipEps", 1e-5)
              : name == "fmeasure" ? setting_of("beta", 1)
                                   : setting_of("softmaxClipEps", 1e-10);
  }

  // Returns kAbsent if the loss has no weights.
  ValueId weights_in(Network& network) const {
    if (!instance || !instance->has("weights")) return kAbsent;
    return network.constant(array_in(*instance, "weights"), network.vertex + "/loss_weights");
  }

  std::string name;
  std::string class_name;
  double setting = 0;
  std::optional<Settings> instance;
};

struct Form {
  bool has_weights = false;
  bool is_over_time = false;
  bool masks_result = false;
  bool heeds_feature_mask = true;
};

// Returns kAbsent if the loss is of an unknown class, since the network can still be run.
ValueId add_loss(Network& network, const Settings& layer, const Form& form, ValueId logits, ValueId labels,
                 ValueId mask) {
  const Loss loss(layer, "lossFn");
  const Activation activation(layer);
  const bool channels_last = layer.channels_last();
  NamedAttributes attributes = {{"channels_last", channels_last}, {"averages", network.averages}};
  const bool is_users = loss.name.empty() && loss.instance && users_op_for(*loss.instance) != nullptr;
  if (loss.name.empty() && !is_users) {
    network.training["unknownLoss"] = loss.class_name;
    return kAbsent;
  }
  if (is_users || activation.name.empty()) {
    logits = activated(network, activation, logits, channels_last ? -1 : 1);
  } else {
    std::ranges::move(activation.as_attributes(), std::back_inserter(attributes));
    attributes.emplace_back("masks_logits", form.has_weights);
  }
  if (is_users) labels = logits = network.call_custom(*loss.instance, {logits, labels});
  const ValueId weights = is_users ? kAbsent : loss.weights_in(network);
  attributes.insert(attributes.end(), {{"loss", is_users ? "scores" : loss.name}, {"setting", loss.setting}});
  return network.call("Loss", {logits, labels, mask, weights}, attributes);
}

Flow output(Network& network, const Settings& layer, const Flow& x, const Form& form) {
  const bool channels_last = layer.channels_last();
  const ValueId logits = form.has_weights ? add_dense(network, layer, x, form.is_over_time) : x.value;
  std::optional<Dims> shape;
  if (form.has_weights) shape = {kAnySize, layer.size("nout")};
  if (shape && form.is_over_time) shape->insert(shape->begin() + (channels_last ? 1 : 2), kAnySize);
  const bool has_centres = layer.kind() == "centerlossoutputlayer";
  const ValueId centres =
      has_centres ? network.parameter(layer, {"cL", {layer.size("nout"), layer.size("nin")}, Kind::Statistic})
                  : kAbsent;

  ValueId mask = form.heeds_feature_mask ? x.mask : kAbsent;
  if (network.output) {
    const bool is_like_logits = !is_among(Loss(layer, "lossFn").name, {"", "sparsemcxent", "mixturedensity"});
    const Flow labels = network.labels(is_like_logits ? shape : std::nullopt,
                                       form.is_over_time ? std::optional(channels_last ? 1 : -1) : std::nullopt);
    mask = mask != kAbsent ? network.call("PreferredMask", {labels.mask, mask}) : labels.mask;
    ValueId loss = add_loss(network, layer, form, logits, labels.value, mask);
    if (has_centres && loss != kAbsent) {
      const NamedAttributes attributes = {
          {"alpha", layer.number("alpha")}, {"lambda", layer.number("lambda")}, {"averages", network.averages}};
      loss = network.call("add", {loss, network.call("CenterLoss", {x.value, labels.value, centres}, attributes)});
    }
    if (loss != kAbsent) network.add_loss(loss);
  }
  const Activation activation(layer);
  const ValueId result = form.has_weights && !form.is_over_time
                             ? activated_under_mask(network, activation, logits, mask)
                             : with_mask(network, activated(network, activation, logits, channels_last ? -1 : 1),
                                         form.masks_result ? mask : kAbsent, channels_last);
  if (shape) network.graph.values[result].shape = shape;
  return {result};
}

template <Form Own>
Flow output_as(Network& network, const Settings& layer, const Flow& x) {
  return output(network, layer, x, Own);
}

Flow one_class(Network& network, const Settings& layer, const Flow& x) {
  const int64_t hidden = layer.size("hiddenSize");
  network.expect(x, {kAnySize, layer.size("nin")});
  const ValueId outer = network.parameter(layer, {"w", {1, hidden}, Kind::Other});
  const ValueId inner = network.parameter(layer, {"v", {layer.size("nin"), hidden}, Kind::Other, true});
  const ValueId margin = network.parameter(layer, {"r", {1}, Kind::Other});
  const ValueId features = activated(network, Activation(layer), network.call("Dense", {x.value, inner}));
  const ValueId scores = network.call("reduce_sum", {network.call("multiply", {features, outer})}, {{"axes", 1}});
  if (network.output) {
    network.add_loss(network.call("OneClassLoss", {scores, outer, inner, margin},
                                  {{"nu", layer.number("nu")}, {"averages", network.averages}}));
  }
  return {scores};
}

Flow yolo(Network& network, const Settings& layer, const Flow& x) {
  const bool channels_last = layer.channels_last();
  const ValueId priors = network.constant(array_in(layer, "boundingBoxes"), network.vertex + "/priors");
  const Loss of_boxes(layer, "lossPositionScale");
  const Loss of_classes(layer, "lossClassPredictions");
  if (network.output) {
    const ValueId labels = network.labels(Dims(4, kAnySize), {}).value;
    if (of_boxes.name.empty() || of_classes.name.empty()) {
      network.training["unknownLoss"] = (of_boxes.name.empty() ? of_boxes : of_classes).class_name;
    } else {
      network.add_loss(network.call("Yolo2Loss", {x.value, priors, labels, of_classes.weights_in(network)},
                                    {{"channels_last", channels_last},
                                     {"box_loss", of_boxes.name},
                                     {"class_loss", of_classes.name},
                                     {"class_setting", of_classes.setting},
                                     {"box_weight", layer.number("lambdaCoord")},
                                     {"empty_weight", layer.number("lambdaNoObj")},
                                     {"averages", network.averages}}));
    }
  }
  return {network.call("Yolo2", {x.value, priors}, {{"channels_last", channels_last}})};
}

constexpr auto kClasses = std::to_array<LayerClass>({
    {"outputlayer output centerlossoutputlayer", output_as<Form{.has_weights = true}>, true},
    {"rnnoutputlayer rnnoutput",
     output_as<Form{.has_weights = true, .is_over_time = true, .masks_result = true, .heeds_feature_mask = false}>,
     true},
    {"losslayer loss", output_as<Form{.masks_result = true}>},
    {"rnnlosslayer", output_as<Form{.is_over_time = true}>},
    {"cnnlosslayer cnn3dlosslayer", output_as<Form{}>},
    {"ocnnoutputlayer", one_class, true},
    {"yolo2outputlayer", yolo},
});

}  // namespace

std::span<const LayerClass> output_layers() { return kClasses; }

}  // namespace ndg::core::dl4j
