#include "formats/onnx/seeded_draws.h"

#include "graph/build/region_builder.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// An inner loop counts from the outer one's count times this, so that no two of its trips have the same number.
constexpr int64_t kTripsApart = 0x9E3779B1;

bool has_seeded_draw(const Node& node) {
  if (node.kind == Node::Kind::Op)
    return node.is_random() && dialect().find(node.op->name) == node.op && node.attributes.has("seed");
  return std::ranges::any_of(
      node.regions, [](const Region& region) { return std::ranges::any_of(region.graph->nodes, has_seeded_draw); });
}

void pass_on(RegionBuilder& builder, ValueId trip);

// The count is the first of the carried values.
void count_trips(RegionBuilder& outer, Node& loop, ValueId outer_trip) {
  loop.inputs.insert(loop.inputs.begin(),
                     outer_trip == kAbsent
                         ? outer.call("fill", {}, {{"shape", Axes()}, {"dtype", DType::Int64}, {"value", 0}})
                         : outer.call("mul_scalar", {outer_trip}, {{"scalar", kTripsApart}}));
  loop.outputs.insert(loop.outputs.begin(), outer.add_computed());
  ++loop.carried;
  for (Region& region : loop.regions) {
    RegionBuilder inner;
    Graph& graph = inner.graph = *region.graph;
    inner.node_name = loop.name;
    const ValueId trip = *graph.inputs.insert(graph.inputs.begin(), graph.add_value({.role = ValueInfo::Role::Input}));
    if (&region == &loop.regions.front())
      graph.outputs.insert(graph.outputs.begin(), inner.call("add_scalar", {trip}, {{"scalar", 1}}));
    pass_on(inner, trip);
    region.graph = std::make_shared<Graph>(std::move(graph));
  }
}

void enter_branch(Region& region, ValueId trip) {
  RegionBuilder inner;
  inner.graph = *region.graph;
  if (trip != kAbsent) region.captures.push_back(trip);
  pass_on(inner, trip != kAbsent ? inner.add_input() : kAbsent);
  region.graph = std::make_shared<Graph>(std::move(inner.graph));
}

// `trip` is absent outside all loops.
void pass_on(RegionBuilder& builder, ValueId trip) {
  for (Node& node : std::exchange(builder.graph.nodes, {})) {
    if (has_seeded_draw(node)) {
      builder.node_name = node.name;
      if (node.kind == Node::Kind::While) {
        count_trips(builder, node, trip);
      } else if (node.kind == Node::Kind::If) {
        for (Region& region : node.regions) enter_branch(region, trip);
      } else if (trip != kAbsent) {
        node.inputs.resize(node.op->input_specs.size(), kAbsent);
        node.inputs.back() = trip;
      }
    }
    builder.graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

void number_trips_for_seeded_draws(Graph& graph) {
  RegionBuilder builder;
  builder.graph = std::move(graph);
  pass_on(builder, kAbsent);
  graph = std::move(builder.graph);
}

}  // namespace ndg::core::onnx
