#include "graph/compiler/steps/range_gathers.h"

#include <cmath>
#include <ranges>

#include "graph/compiler/passes/rewriter.h"
#include "ops/axes.h"

namespace ndg::core {
namespace {

// An element of such an int64 array is `first`, plus its index along each axis times that axis's step.
struct Affine {
  Dim first;
  Dims steps;

  bool is_uniform() const {
    return std::ranges::all_of(steps, [](const Dim& step) { return step.is(0); });
  }

  Affine times(const Dim& factor) const {
    Affine product{first * factor, steps};
    for (Dim& step : product.steps) step = step * factor;
    return product;
  }
};

// Such indices count up from `first`, in C order over `shape`, and are repeated along the axes where that is 1.
struct Range {
  Dim first;
  Dims shape;
};

// Sizes that differ record no guard, since the gather is then left as it is.
bool are_equal(const Dim& a, const Dim& b) { return a.current() == b.current() && a == b; }

class Indices {
 public:
  explicit Indices(const Rewriter& graph) : graph_(graph) {}

  // Gives nothing for indices that are out of range or negative, which the gather itself must see.
  std::optional<Range> range_read_by(const Node& take, int depth = 0) {
    const std::optional<Affine> indices = affine(take.inputs[1], depth);
    if (!indices) return std::nullopt;
    Range range{indices->first, shape_of(take.inputs[1])};
    Dim count = 1;
    for (size_t axis = range.shape.size(); axis-- > 0;) {
      if (indices->steps[axis].is(0) || range.shape[axis].is(1)) {
        range.shape[axis] = 1;
      } else if (!are_equal(indices->steps[axis], count)) {
        return std::nullopt;
      }
      count = count * range.shape[axis];
    }
    const bool is_inside = range.first >= 0 && range.first + count <= shape_of(take.inputs[0])[axis_of(take)];
    return is_inside ? std::optional(range) : std::nullopt;
  }

  int64_t axis_of(const Node& node) const {
    return checked_axis(node.attributes.integer("axis"), graph_.type(node.inputs[0]).rank());
  }

 private:
  Dims shape_of(ValueId id) const { return graph_.type(id).shape; }

  std::optional<Affine> affine(ValueId id, int depth) {
    constexpr int kMaxDepth = 64;
    if (graph_.type(id).dtype != DType::Int64 || depth > kMaxDepth) return std::nullopt;
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    std::optional<Affine> found;
    if (const std::optional<double> number = graph_.number(id); number && std::abs(*number) <= INT32_MAX) {
      found = {static_cast<int64_t>(*number), Dims(shape_of(id).size(), 0)};
    } else if (const Node* node = graph_.producer(id)) {
      found = result_of(*node, depth + 1);
    }
    return known_[id] = found;
  }

  std::optional<Affine> result_of(const Node& node, int depth) {
    const Dims shape = shape_of(node.outputs[0]);
    if (node.is(ops::iota)) return Affine{0, {1}};
    if (node.is(ops::integer_list) && shape[0].is(1))
      return Affine{node.attributes.get("values").as<Dims>().front(), {0}};
    if (node.is(ops::broadcast_to)) return stretched(node.inputs[0], shape, depth);
    if (node.is(ops::reshape)) return with_unit_axes(node.inputs[0], shape, depth);
    if (node.is(ops::narrow)) return stacked_part(node, depth);
    if (node.is(ops::add) || node.is(ops::multiply)) return combined(node, shape, depth);
    if (!node.is(ops::take) || shape_of(node.inputs[0]).size() != 1) return std::nullopt;
    const std::optional<Affine> table = affine(node.inputs[0], depth);
    if (!table || !range_read_by(node, depth)) return std::nullopt;
    Affine taken = affine(node.inputs[1], depth).value().times(table->steps[0]);
    taken.first = taken.first + table->first;
    return taken;
  }

  std::optional<Affine> stretched(ValueId id, const Dims& shape, int depth) {
    std::optional<Affine> found = affine(id, depth);
    if (!found) return std::nullopt;
    const Dims own = shape_of(id);
    const size_t added = shape.size() - own.size();
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (!found->steps[axis].is(0) && own[axis] != shape[added + axis]) found->steps[axis] = 0;
    }
    found->steps.insert(found->steps.begin(), added, 0);
    return found;
  }

  // The reshape may only add and drop axes of size 1.
  std::optional<Affine> with_unit_axes(ValueId id, const Dims& shape, int depth) {
    const std::optional<Affine> found = affine(id, depth);
    if (!found) return std::nullopt;
    const Dims own = shape_of(id);
    Affine reshaped{found->first, Dims(shape.size(), 0)};
    for (size_t from = 0, to = 0; to < shape.size(); ++to) {
      if (shape[to].is(1)) continue;
      while (from < own.size() && own[from].is(1)) ++from;
      if (from == own.size() || !are_equal(own[from], shape[to])) return std::nullopt;
      reshaped.steps[to] = found->steps[from++];
    }
    return reshaped;
  }

  // GatherND takes apart the coordinates that its caller has stacked.
  std::optional<Affine> stacked_part(const Node& narrow, int depth) {
    const Node* stack = graph_.producer(narrow.inputs[0], ops::concat);
    const int64_t axis = axis_of(narrow);
    const auto is_one = [&](ValueId part) { return shape_of(part)[axis].is(1); };
    const auto start = narrow.attributes.get("start").as<Dim>();
    if (stack == nullptr || axis_of(*stack) != axis || !std::ranges::all_of(stack->inputs, is_one) ||
        !is_one(narrow.outputs[0]) || !start.is_fixed())
      return std::nullopt;
    return affine(stack->inputs[start.value()], depth);
  }

  std::optional<Affine> combined(const Node& node, const Dims& shape, int depth) {
    std::optional<Affine> a = stretched(node.inputs[0], shape, depth);
    const std::optional<Affine> b = stretched(node.inputs[1], shape, depth);
    if (!a || !b) return std::nullopt;
    if (node.is(ops::multiply)) {
      if (a->is_uniform()) return b->times(a->first);
      return b->is_uniform() ? std::optional(a->times(b->first)) : std::nullopt;
    }
    a->first = a->first + b->first;
    for (size_t axis = 0; axis < shape.size(); ++axis) a->steps[axis] = a->steps[axis] + b->steps[axis];
    return a;
  }

  const Rewriter& graph_;
  std::unordered_map<ValueId, std::optional<Affine>> known_;
};

void replace_with_view(Rewriter& graph, const Node& take, int64_t axis, const Range& range) {
  const Type source = graph.type(take.inputs[0]);
  const auto with_middle = [&](const Dims& middle) {
    return Type{source.dtype,
                joined(joined(slice(source.shape, 0, axis), middle), slice(source.shape, axis + 1, source.rank()))};
  };
  const Dim count = product(range.shape);
  const ValueId part =
      graph.add_before(take, ops::narrow, {take.inputs[0]}, {{"axis", axis}, {"start", range.first}, {"count", count}},
                       with_middle({count}));
  const Type unflattened = with_middle(range.shape);
  const ValueId block = graph.add_before(take, ops::reshape, {part}, {{"shape", unflattened.shape}}, unflattened);
  graph.replace(take, ops::broadcast_to, {block}, {{"shape", graph.type(take.outputs[0]).shape}});
}

}  // namespace

void view_range_gathers(Graph& graph, const PassContext& context) {
  Rewriter rewriter(graph, context);
  Indices indices(rewriter);
  // The last gathers come first, while those that make their indices are still as they were.
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (!node.is(ops::take)) continue;
    if (const std::optional<Range> range = indices.range_read_by(node))
      replace_with_view(rewriter, node, indices.axis_of(node), *range);
  }
  rewriter.finish();
}

}  // namespace ndg::core
