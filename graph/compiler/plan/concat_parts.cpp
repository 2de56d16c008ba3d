#include "graph/compiler/plan/concat_parts.h"

#include <numeric>
#include <ranges>

#include "graph/compiler/plan/planner.h"
#include "helpers/rows.h"
#include "ops/axes.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

// Runs that are shorter than a sector of memory would slow down all the part's other readers.
bool can_write(const NDArray& part, const Axes& order, Gaps gaps) {
  constexpr int64_t kSector = 32;
  const View layout = layout_of(part);
  if (gaps == Gaps::BetweenRows) return helpers::has_aligned_rows(layout, order, part.offset());
  int64_t run = 1;
  for (const int64_t axis : std::views::reverse(memory_order(layout.shape, layout.strides)))
    run *= layout.strides[axis] == run ? layout.shape[axis] : 1;
  return run * size_of(part.dtype()) >= kSector;
}

}  // namespace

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

NDArray Planner::make_part(size_t output, const Axes& order, Gaps gaps) {
  const auto found = concat_parts_.find(node_->outputs[output]);
  if (found == concat_parts_.end() || stored_dtype(found->second.whole) != output_dtype(output))
    return make_output(output, order);
  const auto& [id, origin] = found->second;
  const Shape shape = output_shape(output);
  const Axes wanted = or_c_order(order, shape.size());
  if (!wholes_.contains(id)) wholes_.emplace(id, temporary(stored_dtype(id), declared_shape(id), wanted));
  const NDArray& whole = wholes_.at(id);
  const Strides strides = whole.strides();
  NDArray part =
      whole.view(shape, strides, std::inner_product(origin.begin(), origin.end(), strides.begin(), int64_t{0}));
  if (id != found->first && !can_write(part, wanted, gaps)) return make_output(output, order);
  set_output(output, part);
  return part;
}

}  // namespace ndg::core
