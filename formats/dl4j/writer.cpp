#include "formats/dl4j/writer.h"

#include "formats/dl4j/archive.h"
#include "formats/dl4j/flat_vectors.h"
#include "formats/dl4j/training.h"
#include "formats/endings.h"
#include "formats/nd4j_array.h"
#include "libnd4j/platform/files.h"
#include "ops/dl4j/dialect.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::dl4j {
namespace {

Json configuration_in(const Archive& archive) {
  return parse_configuration(archive.read(kConfiguration, kMaxConfigurationBytes));
}

DType dtype_of(const Graph& graph, Json& configuration) {
  const auto weight = std::ranges::find(graph.values, ValueInfo::Role::Trainable, &ValueInfo::role);
  return Settings(configuration).has("dataType") || weight == graph.values.end() ? declared_dtype(configuration)
                                                                                 : weight->contents.dtype();
}

// Every version of DL4J reads a vector of two axes.
std::string as_row(const NDArray& vector) {
  return write_nd4j_array(vector.view({1, vector.count()}, {vector.count(), 1}));
}

}  // namespace

void write_graph(const Graph& graph, const Path& path) {
  check_ending(path, ".zip");
  if (!graph.dl4j_source) {
    fail(Status::InvalidArgument,
         "path: only a graph that was a DL4J network can be saved as '{}'; expected a name such as {}.fb or {}.onnx",
         path.string(), path.stem().string(), path.stem().string());
  }
  const std::string bytes = within("the graph cannot be written as a DL4J network", [&] {
    const Archive archive(graph.dl4j_source->archive);
    Json configuration = configuration_in(archive);
    const bool is_old = archive.has(kLayoutVersion) && has_old_layouts(archive.read(kLayoutVersion, kMaxVersionBytes));
    const NetworkOptions options{dtype_of(graph, configuration), is_old};
    if (!graph.training_configuration.empty())
      apply_training_configuration(graph.training_configuration, Network(configuration, options), configuration);
    const Network network(configuration, options);
    const NDArray parameters = joined_parameters(network, graph);
    ZipEntries entries = {{kConfiguration, configuration.dump(2, ' ', true)},
                          {kCoefficients, parameters.count() > 0 ? as_row(parameters) : ""}};
    if (parameters.count() == 0) entries.emplace_back("noParams.marker", "");
    if (!graph.updater_states.empty() && state_count(network).value_or(0) > 0)
      entries.emplace_back(kUpdaterState, as_row(joined_updater_states(network, graph)));
    return archive.with(entries, graph.updater_states.empty() ? std::vector<std::string_view>()
                                                              : std::vector<std::string_view>{kUpdaterState});
  });
  const std::string_view whole = bytes;
  write_file(path, {&whole, 1});
}

Graph for_export(Graph graph) {
  Json configuration = configuration_in(Archive(graph.dl4j_source->archive));
  const Network network(configuration, {});
  std::map<ValueId, Dims> shapes = network.usual_shapes;
  for (const auto& [id, rank] : network.usual_ranks) shapes.try_emplace(id, rank, kAnySize);
  for (const auto& [id, shape] : shapes) {
    const auto own = std::ranges::find(graph.values, network.graph.values[id].name, &ValueInfo::name);
    if (own != graph.values.end() && !own->shape) own->shape = shape;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == &onnx::optional_inputs_op(); });
  // The writer tries sizes of its own for images, whose true ones the zip does not give.
  for (Node& node : graph.nodes) {
    if (node.op == &dialect().at("Flatten"))
      node.attributes =
          Attributes(node.op->attribute_specs, {{"moves_channels_last", node.attributes.get("moves_channels_last")}});
  }
  return graph;
}

}  // namespace ndg::core::dl4j
