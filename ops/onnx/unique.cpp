// The distinct elements or slices of an array, found by a stable sort.
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

struct Runs {
  Runs(const Inputs& x, const Call& call) {
    const bool has_axis = call.op().has_attribute("axis") && call.has("axis");
    axis = has_axis ? checked_axis(call.integer("axis"), x[0].rank()) : 0;
    source = has_axis ? x[0] : flat(x[0]);
    const Var keys = source.dtype() == DType::Utf8 ? invoke_onnx(x.builder, "(rank texts)", {source}) : source;
    const Var rows = with_axes_merged(move_axis(keys, axis, 0), 1, keys.rank() - 1);
    const Var positions = count_to(x.builder, rows.size(0));
    // Sorting by each column from the last to the first orders the slices as a dictionary does.
    const auto by_column = [](const Vars& now) {
      return Vars{take(now[0], invoke(ops::argsort, {take(now[1], now[0], 0)}), 0)};
    };
    order = has_axis ? x.builder.scan({positions}, {flipped(transpose_matrices(rows), 0)}, by_column)[0]
                     : invoke(ops::argsort, {keys});
    const Var sorted = take(rows, order, 0);
    const Var differs = reduce("any", invoke("not_equals", {sorted, take(sorted, positions + -1, 0)}), {1});
    starts = invoke("boolean_or", {differs, with_scalar("equals_scalar", positions, 0)});
  }

  int64_t axis;
  Var source;
  Var order;
  Var starts;  // This marks the first of each run of equal slices, once they are in order.
};

Vars unique(const Inputs& x, const Call& call, bool is_sorted) {
  const Runs runs(x, call);
  const Dim& count = call.size("count");
  Var firsts = take(runs.order, true_indices(runs.starts, count), 0);
  Var numbers = put(runs.order, runs.order, invoke(ops::running_sum, {runs.starts}) + -1, "replace");
  if (!is_sorted) {
    const Var by_occurrence = invoke(ops::argsort, {firsts});
    firsts = take(firsts, by_occurrence, 0);
    numbers = take(invoke(ops::argsort, {by_occurrence}), numbers, 0);
  }
  const Var counts =
      put(full(x.builder, {DType::Int64, {count}}, 0), numbers, full(x.builder, numbers.type(), 1), "add");
  return {take(runs.source, firsts, runs.axis), firsts, numbers, counts};
}

OpDecl& declare_counted(Registry& registry, const char* name, const char* doc) {
  return declare(registry, name, doc, "X", {attr::integer("count").optional()})
      .sized_by_data(
          {"count", [](const Inputs& x, const Call& call) { return invoke("countNonZero", {Runs(x, call).starts}); }});
}

}  // namespace

void declare_unique(Registry& registry) {
  declare_counted(registry, "Unique",
                  "The distinct elements or slices, their first indices, each one's number, and their counts.")
      .attributes({attr::integer("axis").optional(), attr::flag("sorted", true)})
      .composite([](const Inputs& x, const Call& call) { return unique(x, call, call.flag("sorted")); })
      .sample({int64s({3, 5}, 0, 4)})
      .sample({int64s({9, 2}, 0, 2)}, {{"axis", 0}, {"sorted", false}});
  declare_counted(registry, "com.microsoft.Unique",
                  "The distinct elements as they occur, each one's number, and their counts.")
      .composite([](const Inputs& x, const Call& call) {
        const Vars all = unique(x, call, false);
        return Vars{all[0], all[2], all[3]};
      })
      .sample({SampleInput{{12}, -4, 4, DType::Float32}});
}

}  // namespace ndg::core::onnx
