#include "formats/dl4j/flat_vectors.h"

#include "formats/dl4j/training.h"
#include "graph/eager/dispatch.h"
#include "graph/training/arrays.h"
#include "graph/training/configuration.h"

namespace ndg::core::dl4j {
namespace {

// Views a parameter's elements, which start at an offset of a vector.
NDArray part_of(const NDArray& vector, int64_t offset, const Parameter& parameter) {
  Shape shape = parameter.shape;
  if (parameter.is_by_columns) std::ranges::reverse(shape);
  Strides strides = c_strides(shape);
  if (parameter.is_by_columns) std::ranges::reverse(strides);
  return vector.view(parameter.shape, strides, offset);
}

struct StatePart {
  const PlacedParameter* parameter;
  std::string key;
  double initial;
  int64_t offset;
};

// A block is a run of parameters with equal updaters. It has the first array of each one's state, and then the next.
struct StateLayout {
  StateLayout(const Network& network, bool joins_blocks) {
    std::vector<const PlacedParameter*> block;
    nlohmann::json updater;  // Unlike Json, this ignores the order of keys.
    for (const PlacedParameter& parameter : network.parameters) {
      const Json own = parameter.has_state ? updater_of(parameter) : Json();
      const PlacedParameter& last = block.empty() ? parameter : *block.back();
      const bool is_alike = last.is_for_pretraining == parameter.is_for_pretraining &&
                            (!last.is_for_pretraining || last.vertex == parameter.vertex);
      if (!joins_blocks || !is_alike || nlohmann::json(own) != updater) add(std::exchange(block, {}));
      block.push_back(&parameter);
      updater = own;
    }
    add(block);
  }

  void add(const std::vector<const PlacedParameter*>& block) {
    if (block.empty() || !block.front()->has_state) return;
    const std::optional<Updater> updater = find_updater(updater_of(*block.front()));
    is_known = is_known && updater;
    if (!updater) return;
    // The first moment comes first here.
    std::vector<std::string> keys = updater->state_keys;
    std::ranges::stable_partition(keys, [](const std::string& key) { return key == "M"; });
    for (const std::string& key : keys) {
      for (const PlacedParameter* parameter : block) {
        parts.push_back({parameter, key, updater->initial_state, size});
        size += element_count(parameter->shape);
      }
    }
  }

  std::vector<StatePart> parts;
  int64_t size = 0;
  bool is_known = true;
};

}  // namespace

int64_t parameter_count(const Network& network) {
  int64_t count = 0;
  for (const Parameter& parameter : network.parameters) count += element_count(parameter.shape);
  return count;
}

std::optional<int64_t> state_count(const Network& network) {
  const StateLayout layout(network, true);
  return layout.is_known ? std::optional(layout.size) : std::nullopt;
}

void set_parameters(Network& network, const NDArray& vector) {
  int64_t offset = 0;
  for (const PlacedParameter& parameter : network.parameters) {
    network.graph.values[parameter.id].contents =
        copy_of(part_of(vector, offset, parameter), network.options.dtype, Device::cpu());
    offset += element_count(parameter.shape);
  }
}

void set_updater_states(Network& network, const NDArray& vector, bool joins_blocks) {
  std::vector<UpdaterState>& states = network.graph.updater_states;
  std::map<ValueId, size_t> places;
  for (const PlacedParameter& parameter : network.parameters) {
    if (!parameter.has_state || parameter.kind == Parameter::Kind::Statistic) continue;
    places[parameter.id] = states.size();
    states.push_back({network.graph.values[parameter.id].name, {}});
  }
  for (const StatePart& part : StateLayout(network, joins_blocks).parts) {
    states[places.at(part.parameter->id)].arrays.emplace_back(
        part.key, copy_of(part_of(vector, part.offset, *part.parameter), vector.dtype(), Device::cpu()));
  }
}

NDArray joined_parameters(const Network& network, const Graph& graph) {
  std::map<std::string_view, const ValueInfo*> left;
  for (const ValueInfo& value : graph.values) left.emplace(value.name, &value);
  NDArray vector(network.options.dtype, {parameter_count(network)});
  int64_t offset = 0;
  for (const PlacedParameter& parameter : network.parameters) {
    const std::string& name = network.graph.values[parameter.id].name;
    const auto found = left.extract(name);
    require(found && found.mapped()->contents.is_dense() && found.mapped()->contents.shape() == parameter.shape,
            "the graph no longer has the weight '{}' as an array of the shape {}", name, parameter.shape);
    assign(found.mapped()->contents.dense(), part_of(vector, offset, parameter), Device::cpu());
    offset += element_count(parameter.shape);
  }
  for (const auto& [name, value] : left)
    require(value->role != ValueInfo::Role::Trainable, "no layer of the network has the weight '{}'", name);
  return vector;
}

// A weight that has not been updated has the state that its updater starts with.
NDArray joined_updater_states(const Network& network, const Graph& graph) {
  std::map<std::pair<std::string_view, std::string_view>, const NDArray*> saved;
  for (const UpdaterState& state : graph.updater_states) {
    for (const auto& [key, array] : state.arrays) saved[{state.weight, key}] = &array;
  }
  const StateLayout layout(network, true);
  NDArray vector(network.options.dtype, {layout.size});
  for (const StatePart& part : layout.parts) {
    const Shape& shape = part.parameter->shape;
    const auto found = saved.find({network.graph.values[part.parameter->id].name, part.key});
    const bool is_saved = found != saved.end() && found->second->count() == element_count(shape);
    assign(is_saved ? in_c_order(*found->second).view(shape, c_strides(shape))
                    : number_on(Device::cpu(), part.initial, vector.dtype()).broadcast_to(shape),
           part_of(vector, part.offset, *part.parameter), Device::cpu());
  }
  return vector;
}

}  // namespace ndg::core::dl4j
