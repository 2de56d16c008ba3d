#include "graph/compiler/plan/concat_parts.h"

#include <ranges>

#include "ops/axes.h"
#include "ops/core/handles.h"

namespace ndg::core {

std::unordered_map<ValueId, ConcatPart> find_concat_parts(const Graph& graph, SizeBinding sizes) {
  std::unordered_map<ValueId, ConcatPart> parts;
  const auto shape_of = [&](ValueId id) { return to_shape(bound(*graph.values[id].shape, sizes)); };
  const auto has_place = [&](ValueId id) { return !shape_of(id).empty() && element_count(shape_of(id)) > 0; };
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (!node.is(ops::concat) || !std::ranges::all_of(node.inputs, has_place)) continue;
    const ValueId result = node.outputs[0];
    const auto rank = std::ssize(shape_of(result));
    const int64_t axis = checked_axis(node.attributes.bound(sizes).integer("axis"), rank);
    // Calls visit(input, place) for the inputs in turn, while that holds.
    const auto all_places_from = [&](ConcatPart place, const auto& visit) {
      return std::ranges::all_of(node.inputs, [&](ValueId input) {
        const bool holds = visit(input, place);
        place.origin[axis] += shape_of(input)[axis];
        return holds;
      });
    };
    const auto is_there = [&](ValueId input, const ConcatPart& place) {
      const auto known = parts.find(input);
      return known != parts.end() && known->second.whole == place.whole && known->second.origin == place.origin;
    };
    const auto first = parts.find(node.inputs[0]);
    const bool are_neighbours = first != parts.end() && all_places_from(first->second, is_there);
    const ConcatPart place = are_neighbours ? first->second : ConcatPart{result, Shape(rank, 0)};
    all_places_from(parts.emplace(result, place).first->second, [&](ValueId input, const ConcatPart& own) {
      parts.emplace(input, own);
      return true;
    });
  }
  return parts;
}

}  // namespace ndg::core
