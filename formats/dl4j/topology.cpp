// This goes through a MultiLayerNetwork's layers or a ComputationGraph's vertices, in the order of the flat vector.
#include <bit>
#include <deque>
#include <set>

#include "formats/dl4j/layers.h"

namespace ndg::core::dl4j {
namespace {

constexpr size_t kMaxVertices = 16384;

// Java's HashSet lists small numbers by their buckets, and within one in the order of their arrival.
std::vector<size_t> in_hash_order(std::vector<size_t> numbers) {
  const size_t buckets = std::max<size_t>(16, std::bit_ceil((numbers.size() * 4 + 2) / 3));
  std::ranges::stable_sort(numbers, {}, [&](size_t number) { return number % buckets; });
  return numbers;
}

// Before 1.0.0-beta the order was not saved, and followed from Kahn's sort. The first names are the network's inputs.
std::vector<std::string> sorted_as_dl4j(const std::vector<std::string>& names,
                                        const std::map<std::string, std::vector<std::string>>& sources) {
  std::map<std::string_view, size_t> numbers;
  for (const std::string& name : names) numbers.emplace(name, numbers.size());
  std::vector<std::vector<size_t>> readers(names.size());
  std::vector<size_t> waiting(names.size());
  std::deque<size_t> ready;
  for (size_t number = 0; number < names.size(); ++number) {
    const std::vector<std::string>& own = sources.at(names[number]);
    for (const std::string& source : std::set(own.begin(), own.end())) {
      readers[numbers.at(source)].push_back(number);
      ++waiting[number];
    }
    if (waiting[number] == 0) ready.push_back(number);
  }
  std::vector<std::string> order;
  for (; !ready.empty(); ready.pop_front()) {
    order.push_back(names[ready.front()]);
    for (const size_t reader : in_hash_order(readers[ready.front()])) {
      if (--waiting[reader] == 0) ready.push_back(reader);
    }
  }
  require(order.size() == names.size(), "vertexInputs: the vertices form a cycle");
  return order;
}

}  // namespace

Network::Network(Json& configuration, NetworkOptions chosen) : options(std::move(chosen)) {
  const Settings settings(configuration);
  require(settings.has("confs") || settings.has("vertices"),
          "expected a MultiLayerNetwork's confs or a ComputationGraph's vertices");
  settings.has("confs") ? build_layers(settings) : build_vertices(settings);
  finish(settings);
}

void Network::add_inputs(const std::vector<std::string>& names) {
  const std::map<size_t, Scaling>& scalings = options.normalizer.inputs;
  require(!names.empty(), "the network has no inputs");
  require(options.normalizer.input_count.value_or(names.size()) == names.size(),
          "the normalizer is for {} inputs, and the network has {}", options.normalizer.input_count.value_or(0),
          names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    vertex = names[i];
    const DType dtype = scalings.contains(i) ? compute_type(options.dtype) : options.dtype;
    const ValueId id = graph.inputs.emplace_back(graph.add_value({vertex, ValueInfo::Role::Input, dtype}));
    const ValueId mask = mask_input(vertex);
    inputs[vertex] = {scaled(id, scalings, i, mask, false), mask, id};
    time_axes_[id] = 2;
  }
  first_input = graph.inputs.front();
}

void Network::begin_vertex(const std::string& name, const std::string& parameter_prefix) {
  vertex = name;
  prefix = parameter_prefix + "_";
  variables.clear();
}

void Network::finish_vertex(const Flow& result, size_t first_value) {
  ValueId named = output ? scaled(result.value, options.normalizer.outputs, *output, kAbsent, true) : result.value;
  if (std::cmp_less(named, first_value)) named = call("identity", {named});
  graph.values[named].name = vertex;
  if (!output) return;
  graph.values[named].dtype = options.dtype;
  graph.values[named].shape = graph.values[result.value].shape;
  graph.outputs[*output] = named;
}

void Network::read_conf(const Settings& conf) {
  constexpr const char* kUsual = "STOCHASTIC_GRADIENT_DESCENT";
  variables = conf.names("variables");
  averages = conf.flag("miniBatch", true);
  if (conf.text("optimizationAlgo", kUsual) != kUsual) training["lineSearch"] = conf.text("optimizationAlgo");
  if (conf.has("stepFunction"))
    training["minimize"] = excerpt(conf.at("stepFunction")).find("egative") != std::string::npos;
  if (conf.has("seed") && conf.at("seed").is_number_integer())
    training["seed"] = conf.at("seed").get<int64_t>() & INT32_MAX;
  // Up to 0.9, this made each layer's dropout act on its weights.
  drops_weights = conf.flag("useDropConnect", false);
}

void Network::build_layers(const Settings& configuration) {
  Json& confs = configuration.list("confs");
  require(!confs.empty() && confs.size() <= kMaxVertices, "expected 1 to {} layers, got {}", kMaxVertices,
          confs.size());
  names_.claim("input");
  names_.claim("output");
  add_inputs({"input"});
  graph.outputs.resize(1);
  std::map<std::string, Json*> preprocessors;
  if (configuration.has("inputPreProcessors")) {
    const Settings listed = configuration.object("inputPreProcessors");
    for (const auto& entry : listed.json().items()) preprocessors[entry.key()] = &entry.value();
  }
  Flow flow = inputs.at("input");
  for (size_t i = 0; i < confs.size(); ++i) {
    const std::string number = std::to_string(i);
    within("layer " + number, [&] {
      const Settings conf(confs[i]);
      const Settings layer = conf.instance("layer");
      const std::string name = layer.text("layerName", "");
      if (i + 1 == confs.size()) output = 0;
      begin_vertex(output ? "output" : names_.make(name.empty() ? "layer" + number : name), number);
      read_conf(conf);
      const size_t first_value = graph.values.size();
      if (const auto found = preprocessors.find(number); found != preprocessors.end() && !found->second->is_null())
        flow = add_preprocessor(*this, Settings::of_class(*found->second), flow);
      flow = add_outer_layer(*this, layer, flow);
      finish_vertex(flow, first_value);
    });
  }
}

void Network::build_vertices(const Settings& configuration) {
  std::vector<std::string> names = configuration.names("networkInputs");
  const std::vector<std::string> input_names = names;
  std::map<std::string, Json*> vertices;
  const Settings listed = configuration.object("vertices");
  for (const auto& entry : listed.json().items()) vertices[names.emplace_back(entry.key())] = &entry.value();
  require(names.size() <= kMaxVertices, "expected at most {} vertices, got {}", kMaxVertices, names.size());
  std::map<std::string, std::vector<std::string>> sources;
  for (const std::string& name : names) {
    require(!name.empty() && names_.claim(name), "expected a name of its own for each input and vertex, got '{}'",
            name);
    sources[name] =
        vertices.contains(name) ? configuration.object("vertexInputs").names(name) : std::vector<std::string>();
  }
  for (const auto& [name, own] : sources) {
    for (const std::string& source : own)
      require(sources.contains(source), "vertex '{}': its input '{}' is not in the network", name, source);
  }
  std::map<std::string, size_t> outputs;
  for (const std::string& name : configuration.names("networkOutputs"))
    require(sources.contains(name) && outputs.emplace(name, outputs.size()).second,
            "networkOutputs: expected different vertices, got '{}'", name);
  require(!outputs.empty(), "the network has no outputs");
  graph.outputs.resize(outputs.size());
  add_inputs(input_names);

  std::vector<std::string> order = configuration.names("topologicalOrderStr");
  if (order.empty()) order = sorted_as_dl4j(names, sources);
  std::map<std::string, Flow> flows = inputs;
  for (const auto& [name, flow] : inputs) {
    if (outputs.contains(name)) graph.outputs[outputs[name]] = flow.input;
  }
  for (const std::string& name : order) {
    if (inputs.contains(name)) continue;
    require(vertices.contains(name) && !flows.contains(name), "topologicalOrderStr: '{}' is no vertex, or comes twice",
            name);
    within(fmt::format("vertex '{}'", name), [&] {
      std::vector<Flow> given;
      for (const std::string& source : sources[name]) {
        require(flows.contains(source), "topologicalOrderStr has it before its input '{}'", source);
        given.push_back(flows[source]);
      }
      require(!given.empty(), "it has no inputs");
      begin_vertex(name, name);
      output = outputs.contains(name) ? std::optional(outputs[name]) : std::nullopt;
      const size_t first_value = graph.values.size();
      finish_vertex(flows[name] = add_vertex(*this, Settings::of_class(*vertices[name]), given), first_value);
    });
  }
  require(flows.size() == names.size(), "topologicalOrderStr: expected {} names, got {}", names.size(), flows.size());
}

void Network::finish(const Settings& configuration) {
  const auto name_of = [&](ValueId id) { return graph.values[id].name; };
  for (const ValueId id : graph.inputs) training["dataSetFeatureMapping"].push_back(name_of(id));
  for (const auto& [place, id] : labels_)
    training["dataSetLabelMapping"].push_back(name_of(graph.inputs.emplace_back(id)));
  training["iterationCount"] = configuration.integer("iterationCount", 0);
  training["epochCount"] = configuration.integer("epochCount", 0);

  if (configuration.text("backpropType", "") == "TruncatedBPTT" && has_labels_over_time_ && !looks_ahead) {
    Json truncation = {
        {"length", configuration.size("tbpttFwdLength")}, {"timeAxes", Json::object()}, {"state", Json::object()}};
    for (const auto& [name, flow] : inputs) {
      if (time_axes_.contains(flow.input)) time_axes_[flow.mask] = 1;
    }
    for (const auto& [id, axis] : time_axes_) truncation["timeAxes"][name_of(id)] = axis;
    for (const auto& [initial, last] : states_) truncation["state"][name_of(initial)] = name_of(last);
    training["truncatedBptt"] = std::move(truncation);
  }
  for (const auto& [initial, last] : states_) {
    if (looks_ahead) optional.erase(initial);
  }
}

}  // namespace ndg::core::dl4j
