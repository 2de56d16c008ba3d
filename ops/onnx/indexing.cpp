#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// A mean counts the old element too, and one of integers is rounded down. Text is scattered by its positions.
Var scatter(const char* op, const Inputs& x, const Call& call, NamedAttributes attributes = {}) {
  constexpr std::array kCombines = {"replace", "add", "multiply", "max", "min", "add"};
  attributes.emplace_back("combine",
                          kCombines.at(call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"})));
  if (x[0].dtype() == DType::Utf8 && call.text("reduction") == "none") {
    const Var both = concat({flat(x[0]), flat(x[2])}, 0);
    const Var positions = count_to(x.builder, both.size(0));
    const auto part = [&](const Dim& start, const Dims& shape) {
      return reshape(narrow(positions, 0, start, product(shape)), shape);
    };
    return take(both, invoke(op, {part(0, x[0].shape()), x[1], part(product(x[0].shape()), x[2].shape())}, attributes),
                0);
  }
  if (call.text("reduction") != "mean") return invoke(op, x.all, attributes);
  const DType dtype = x[0].dtype();
  const DType wide = is_floating(dtype) ? compute_type(dtype) : dtype == DType::UInt64 ? dtype : DType::Int64;
  const auto ones = [&](size_t input) { return full(x.builder, {wide, x[input].shape()}, 1); };
  const Var totals = invoke(op, {cast(x[0], wide), x[1], cast(x[2], wide)}, attributes);
  const Var counts = invoke(op, {ones(0), x[1], ones(2)}, attributes);
  return cast(invoke(is_floating(dtype) ? "divide" : "floordiv", {totals, counts}), dtype);
}

Var indices_along(const Var& x, int64_t axis) {
  return along_axis(count_to(x.builder(), x.size(axis)), axis, x.rank());
}

Var one_hot(const Inputs& x, const Call& call) {
  call.expect_shape(2, {2});
  const int64_t axis = checked_axis(call.integer("axis"), x[0].rank() + 1);
  const Dim depth = call.whole_number("depth") ? *call.whole_number("depth") : call.scalar("depth").to_int64();
  const Var indices = expand(cast(x[0], DType::Int64), axis);
  const Var classes = along_axis(count_to(x.builder, depth), axis, indices.rank());
  const Var is_hot = invoke("boolean_or", {invoke("equals", {indices, classes}),
                                           invoke("equals", {indices + size_value(x.builder, depth), classes})});
  return select_any(is_hot, pick(x[2], 0, 1), pick(x[2], 0, 0));
}

Var triangle(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const Var diagonals = indices_along(x[0], x[0].rank() - 1) - indices_along(x[0], x[0].rank() - 2);
  const Var k = x[1] ? reshape(x[1], {}) : size_value(x.builder, 0);
  return select(invoke(call.flag("upper") ? "greater_equal" : "less_equal", {diagonals, k}), x[0],
                number_like(x[0], 0));
}

Var reverse_sequence(const Inputs& x, const Call& call) {
  const int64_t batch = checked_axis(call.integer("batch_axis"), x[0].rank(), "batch_axis");
  const int64_t time = checked_axis(call.integer("time_axis"), x[0].rank(), "time_axis");
  call.expect_shape(1, {x[0].size(batch)});
  const Var steps = indices_along(x[0], time);
  const Var lengths = along_axis(x[1], batch, x[0].rank());
  const Var sources = select(invoke("less", {steps, lengths}), lengths - steps + -1, steps);
  return invoke("take_along_axis", {x[0], broadcast_to(sources, x[0].shape())}, {{"axis", time}});
}

Var tensor_scatter(const Inputs& x, const Call& call) {
  call.expect_rank(1, x[0].rank());
  const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
  Var indices = indices_along(x[1], axis);
  if (x[2]) indices = indices + along_axis(x[2], 0, x[0].rank());
  if (call.choice("mode", {"linear", "circular"}) == 1)
    indices = invoke("floormod", {indices, size_value(x.builder, x[0].size(axis))});
  return invoke("put_along_axis", {x[0], broadcast_to(indices, x[1].shape()), x[1]}, {{"axis", axis}});
}

}  // namespace

void declare_indexing(Registry& registry) {
  const AttributeSpec axis = attr::integer("axis", 0);
  const AttributeSpec reduction = attr::text("reduction", "none");
  declare(registry, "Gather", "The slices at some indices along an axis.", "data indices", {axis})
      .composite([](const Inputs& x, const Call& call) { return take(x[0], x[1], call.integer("axis")); })
      .sample({floats({4, 5}), int64s({2, 3}, -4, 4)});
  declare(registry, "GatherElements", "For each index, the element at it along an axis.", "data indices", {axis})
      .composite([](const Inputs& x, const Call& call) {
        return invoke("take_along_axis", x.all, {{"axis", call.get("axis")}});
      })
      .sample({floats({4, 5}), int64s({3, 5}, 0, 4)});
  declare(registry, "GatherND", "The slices at some tuples of indices.", "data indices",
          {attr::integer("batch_dims", 0)})
      .composite([](const Inputs& x, const Call& call) {
        return invoke("gather_nd", x.all, {{"batch_axes", call.get("batch_dims")}});
      })
      .sample({floats({4, 4, 5}), int64s({3, 2}, 0, 4)});
  for (const char* name : {"Scatter", "ScatterElements"}) {
    declare(registry, name, "A copy with updates written or combined at indices along an axis.", "data indices updates",
            {axis, reduction})
        .composite([](const Inputs& x, const Call& call) {
          return scatter("put_along_axis", x, call, {{"axis", call.get("axis")}});
        })
        .sample({floats({4, 5}), int64s({3, 5}, 0, 4), floats({3, 5})}, {{"reduction", "add"}});
  }
  declare(registry, "ScatterND", "A copy with updates written or combined at tuples of indices.",
          "data indices updates", {reduction})
      .composite([](const Inputs& x, const Call& call) { return scatter("put_nd", x, call); })
      .sample({floats({4, 5}), int64s({3, 1}, 0, 4), floats({3, 5})}, {{"reduction", "add"}});
  declare(registry, "TopK", "The k largest or smallest elements along an axis, and their indices.", "X K?",
          {attr::integer("k").or_input(1), attr::integer("axis", -1), attr::flag("largest", true),
           attr::flag("sorted", true)})
      .composite([](const Inputs& x, const Call& call) {
        return invoke_all(x.builder, "top_k", {x[0]},
                          {{"k", call.get("k")}, {"axis", call.get("axis")}, {"largest", call.get("largest")}});
      })
      .sample({floats({3, 5})}, {{"k", 2}});
  declare(registry, "OneHot", "The second value at each index along a new axis, and the first elsewhere.",
          "indices depth values", {attr::number("depth").or_input(1), attr::integer("axis", -1)})
      .composite(one_hot)
      .sample({int64s({3, 5}, -4, 4), all_equal({}, 4), floats({2})}, {{"depth", 4}});
  declare(registry, "Trilu", "The upper or lower triangle of each matrix, from diagonal k.", "input k?",
          {attr::flag("upper", true)})
      .composite(triangle)
      .sample({floats({3, 5}), all_equal({}, 1)});
  declare(registry, "ReverseSequence", "Reverses the first elements of each sequence, up to its length.",
          "input sequence_lens", {attr::integer("batch_axis", 1), attr::integer("time_axis", 0)})
      .composite(reverse_sequence)
      .sample({floats({5, 3}), int64s({3}, 1, 6)});
  declare(registry, "TensorScatter", "A KV cache with an update written at each sequence's index.",
          "past_cache update write_indices?", {attr::integer("axis", -2), attr::text("mode", "linear")})
      .composite(tensor_scatter)
      .sample({floats({2, 6, 5}), floats({2, 3, 5}), int64s({2}, 0, 4)});
}

}  // namespace ndg::core::onnx
