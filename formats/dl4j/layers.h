// Each of these adds the nodes and the parameters of one of DL4J's objects to a network.
#pragma once

#include "formats/dl4j/network.h"

namespace ndg::core::dl4j {

Flow add_layer(Network& network, const Settings& layer, Flow x);
// Adds a layer that no other wraps. As DL4J's output() does, it transposes a sequence that comes in the other format.
Flow add_outer_layer(Network& network, const Settings& layer, Flow x);
Flow add_vertex(Network& network, const Settings& vertex, const std::vector<Flow>& x);
Flow add_preprocessor(Network& network, const Settings& preprocessor, const Flow& x);

// This is a class of layer or preprocessor. DL4J gives every layer a dropout, and only some classes apply it.
struct LayerClass {
  std::string_view names;  // Spaces separate the kinds that it has in different versions.
  Flow (*add)(Network&, const Settings&, const Flow&);
  bool drops_input = false;
};
// Returns null for a kind that is not among them.
const LayerClass* find_class(std::span<const LayerClass> classes, std::string_view kind);
std::span<const LayerClass> dense_layers();
std::span<const LayerClass> output_layers();
std::span<const LayerClass> recurrent_layers();
std::span<const LayerClass> samediff_layers();
std::span<const LayerClass> window_layers();

// Builds something with its parameters frozen.
Flow frozen(Network& network, bool passes_gradient, bool is_trained, const std::function<Flow()>& add);
// Adds the parameters that a SameDiff layer or vertex lists, by their keys.
std::vector<std::pair<std::string, ValueId>> listed_parameters(Network& network, const Settings& layer);
Flow add_attention_vertex(Network& network, const Settings& vertex, const std::vector<Flow>& x);
Flow add_custom(Network& network, const Settings& instance, const std::vector<Flow>& x);
// Adds the parameters of a dense layer, and gives its sums.
ValueId add_dense(Network& network, const Settings& layer, const Flow& x, bool over_time = false);

// These add a parameter with the layer's noise on it. A matrix is in Fortran's order, and a bias is absent if the layer
// says that it has none.
ValueId add_weights(Network& network, const Settings& layer, Parameter wanted);
ValueId add_matrix(Network& network, const Settings& layer, const std::string& key, int64_t rows, int64_t columns);
ValueId add_bias(Network& network, const Settings& layer, int64_t size, const std::string& key = "b");
ValueId with_dropout(Network& network, const Settings& layer, ValueId x);

// This is an activation as the dialect's attributes give it. Its name is empty if it is a user's class.
struct Activation {
  explicit Activation(const Settings& layer, const std::string& key = "activationFn");
  NamedAttributes as_attributes(const std::string& attribute = "activation") const;

  std::string name;
  std::vector<double> settings;
  std::optional<Settings> instance;
};
ValueId activated(Network& network, const Activation& activation, ValueId x, int64_t softmax_axis = -1);
ValueId with_mask(Network& network, ValueId x, ValueId mask, bool channels_last = false);
// As DL4J's dense layers do, this masks the values both before and after.
ValueId activated_under_mask(Network& network, const Activation& activation, ValueId x, ValueId mask);

}  // namespace ndg::core::dl4j
