// A Network is a graph that is being made from DL4J's layers. Its parameters have no contents yet.
#pragma once

#include "formats/dl4j/normalizer.h"
#include "formats/dl4j/settings.h"
#include "graph/build/optional_inputs.h"
#include "graph/build/unique_names.h"
#include "ir/op_decl.h"

namespace ndg::core::dl4j {

struct Parameter {
  // Only weights and biases are penalised. A layer updates its statistics itself.
  enum class Kind : uint8_t { Weight, Bias, Other, Statistic };

  std::string key;
  Shape shape;
  Kind kind = Kind::Weight;
  bool is_by_columns = false;  // The flat vector holds it in Fortran's order.
  bool is_for_pretraining = false;
};

// This is a parameter in its place. They are listed in the order of the flat vector.
struct PlacedParameter : Parameter {
  ValueId id;
  Settings layer;
  std::string vertex;
  bool is_frozen;
  bool has_state;  // A frozen layer that passes gradients on still has its updater's state.
};

// A flow is what passes from one layer to the next.
struct Flow {
  Flow with(ValueId next) const { return {next, mask, kAbsent, false, kAbsent, is_trained}; }
  Flow keeping_shape(ValueId next) const { return {next, mask, input, false, kAbsent, is_trained, of_same_rank}; }

  ValueId value = kAbsent;
  ValueId mask = kAbsent;
  ValueId input = kAbsent;              // This is the network's input, as long as the value has its shape.
  bool imposes_mask = false;            // An LSTM heeds a mask only if a wrapper sets this.
  ValueId heeded_mask = kAbsent;        // This is the mask that a wrapped layer took for itself.
  bool is_trained = false;              // A parameter that is not frozen lies upstream.
  ValueIds of_same_rank{};              // These are other inputs of the network, which were joined into the value.
  std::optional<bool> channels_last{};  // This is known of a sequence that the next layer may have to transpose.
};

struct NetworkOptions {
  DType dtype = DType::Float32;
  bool has_old_layouts = false;  // Convolution1D and LocallyConnected2D are as they were up to 1.0.0-beta7.
  Normalizer normalizer{};
};

// The layers say here what they show about their layouts.
struct LayoutEvidence {
  std::string first_affected;  // This describes a layer whose results depend on the layout.
  bool is_old = false;
  bool is_new = false;
};

class Network {
 public:
  Network(Json& configuration, NetworkOptions chosen);

  // These add a node of DL4J's dialect, or else a built-in one.
  ValueId call(std::string_view op, const ValueIds& inputs, const NamedAttributes& attributes = {});
  ValueIds call(std::string_view op, const ValueIds& inputs, const NamedAttributes& attributes, size_t outputs);
  // This gives kAbsent if there is no mask, which is the first input.
  ValueId call_on_mask(std::string_view op, const ValueIds& inputs, const NamedAttributes& attributes = {});
  // Calls the user's op that is named after a class. Without one, the node is a missing one.
  ValueId call_custom(const Settings& instance, const ValueIds& inputs);

  // Takes the settings that a NeuralNetConfiguration has around a layer.
  void read_conf(const Settings& conf);

  ValueId parameter(const Settings& layer, Parameter wanted);
  ValueId constant(const NDArray& contents, const std::string& name);
  ValueId optional_input(const std::string& name, const NDArray& by_default, std::optional<Dims> shape = {});
  ValueId mask_input(const std::string& name);
  // Makes the input from which a recurrent layer starts, and names the value that it ends with.
  ValueId initial_state(const std::string& key, int64_t units);
  void end_state(ValueId initial, const std::string& key, ValueId last);
  // Makes the labels of the output that is being built, and gives them normalised, with their mask.
  Flow labels(std::optional<Dims> shape, std::optional<int64_t> time_axis);
  void add_loss(ValueId loss);

  // Tells the shape that the network's input usually has, if the flow is one. Only an exact one is declared.
  void expect(const Flow& flow, const Dims& shape, bool is_exact = true);
  void expect_sequences(const Flow& flow, int64_t features, bool channels_last);
  void expect_ids(const Flow& flow, int64_t count, bool over_time);

  const NetworkOptions options;
  Graph graph;
  std::vector<PlacedParameter> parameters;
  OptionalInputs optional;
  std::map<ValueId, Dims> usual_shapes;
  std::map<ValueId, size_t> usual_ranks;
  LayoutEvidence evidence;
  Json training = Json::object();  // The layers add to the training configuration here.
  ValueId first_input = kAbsent;   // Its size is that of the batch.
  std::map<std::string, Flow> inputs;
  bool looks_ahead = false;  // A bidirectional layer cannot go on from an earlier state.

  // These describe what is being built.
  std::string vertex;
  std::string prefix;  // The names of parameters start with this.
  std::vector<std::string> variables;
  bool is_frozen = false;
  bool has_updater = true;
  bool drops_weights = false;
  bool averages = true;  // The loss is divided by the size of the batch.
  std::optional<size_t> output;

 private:
  ValueId add_value(const std::string& name, ValueInfo info = {});
  ValueId scaled(ValueId value, const std::map<size_t, Scaling>& scalings, size_t index, ValueId mask, bool inverse);
  void add_inputs(const std::vector<std::string>& names);
  // Gives the vertex's name to its result.
  void finish_vertex(const Flow& result, size_t first_value);
  void begin_vertex(const std::string& name, const std::string& parameter_prefix);
  void build_layers(const Settings& configuration);
  void build_vertices(const Settings& configuration);
  void finish(const Settings& configuration);

  UniqueNames names_;
  std::vector<std::pair<ValueId, ValueId>> states_;
  std::map<ValueId, int64_t> time_axes_;
  std::map<size_t, ValueId> labels_;
  bool has_labels_over_time_ = false;
};

std::string simple_name(const Settings& instance);
// The op has the whole name of a class, or its simple one. The result is null if there is none.
const OpDecl* users_op_for(const Settings& instance);

}  // namespace ndg::core::dl4j
