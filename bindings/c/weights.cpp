// These calls read and replace what a graph holds beside its nodes: weights, optimizer state and metadata.
#include "graph/runtime/weights.h"

#include <ranges>

#include "bindings/c/boundary.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/threads.h"

using namespace ndg::core;

namespace {

Object<ndg_graph> like(const Object<ndg_graph>& original, Graph changed) {
  return {std::make_shared<const Model>(std::move(changed), original.model->options()), original.files};
}

NDArray texts(const std::vector<std::string>& strings) { return array_of_texts(strings, {std::ssize(strings)}); }

template <typename Range>
auto listed(const Range& range) {
  return std::vector(range.begin(), range.end());
}

NamedValues values_of(const Metadata& metadata) {
  std::map<std::string, int64_t> opsets;
  for (const auto& [domain, version] : metadata.opsets) opsets.emplace(domain.empty() ? "ai.onnx" : domain, version);
  const std::map properties(metadata.properties.rbegin(), metadata.properties.rend());
  using std::views::keys, std::views::values;
  return {{"producer", array_of_texts({metadata.producer}, {})},
          {"producer_version", array_of_texts({metadata.producer_version}, {})},
          {"domain", array_of_texts({metadata.domain}, {})},
          {"description", array_of_texts({metadata.description}, {})},
          {"graph_name", array_of_texts({metadata.graph_name}, {})},
          {"version", array_of_integers({metadata.version}, {})},
          {"opsets", Map{texts(listed(keys(opsets))), array_of_integers(listed(values(opsets)), {std::ssize(opsets)})}},
          {"metadata_props", Map{texts(listed(keys(properties))), texts(listed(values(properties)))}}};
}

}  // namespace

ndg_status ndg_graph_weights(const ndg_graph* graph, ndg_list** weights) {
  return produce(weights, [&] {
    const Model& model = model_of(graph);
    const ThreadLimit limit(model.options().threads);
    NamedValues copies = weights_of(model.graph());
    for (auto& [name, weight] : copies) weight = copy_of(weight, weight.dtype(), Device::cpu());
    return copies;
  });
}

ndg_status ndg_graph_with_weights(const ndg_graph* graph, const ndg_list* weights, ndg_graph** changed) {
  return produce(changed, [&] {
    const Object<ndg_graph>& own = object_of(graph, "graph");
    const ThreadLimit limit(own.model->options().threads);
    return like(own, with_weights(own.model->graph(), object_of(weights, "weights").values));
  });
}

ndg_status ndg_graph_without_optimizer_state(const ndg_graph* graph, ndg_graph** changed) {
  return produce(changed, [&] {
    const Object<ndg_graph>& own = object_of(graph, "graph");
    Graph bare = own.model->graph();
    bare.updater_states.clear();
    return like(own, std::move(bare));
  });
}

ndg_status ndg_graph_metadata(const ndg_graph* graph, ndg_list** metadata) {
  return produce(metadata, [&] {
    const std::shared_ptr<const Metadata>& known = model_of(graph).graph().metadata;
    return values_of(known ? *known : Metadata());
  });
}
