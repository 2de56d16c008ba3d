// These opcodes slice, join, reshape and sort. Indices are counted from 1, and a range includes both its ends.
#include "ops/matrix_algebra.h"
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

struct Range {
  Range(const Call& call, int64_t axis)
      : start(call.size(axis == 0 ? "top" : "left") - 1), count(call.size(axis == 0 ? "bottom" : "right") - start) {
    const Dim& size = call.input(0).size(axis);
    require(start >= 0 && count > 0 && start + count <= size, "expected {} within 1 to {}, got {} to {}",
            axis == 0 ? "rows" : "columns", size, start + 1, start + count);
  }
  Dim start;
  Dim count;
};

Var slice_of(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  const Range rows(call, 0);
  const Range columns(call, 1);
  return narrow(narrow(a, 0, rows.start, rows.count), 1, columns.start, columns.count);
}

Var with_part(const Var& a, int64_t axis, const Range& range, const Var& part) {
  const Dim end = range.start + range.count;
  return concat({narrow(a, axis, 0, range.start), part, narrow(a, axis, end, a.size(axis) - end)}, axis);
}

Var with_slice(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  const Range rows(call, 0);
  const Range columns(call, 1);
  if (x[1].rank() > 0) call.expect_shape(1, {rows.count, columns.count});
  const Var part = broadcast_to(as_real(x[1]), {rows.count, columns.count});
  return with_part(a, 0, rows, with_part(narrow(a, 0, rows.start, rows.count), 1, columns, part));
}

Var bound(const Inputs& x, const Call& call, int64_t axis) {
  Vars parts;
  for (size_t i = 0; i < x.all.size(); ++i) parts.push_back(matrix_at(x, call, i));
  return concat(parts, axis);
}

// Appending scalars gives their texts, with a line break between them.
Var appended(const Inputs& x, const Call& call) {
  if (x[0].rank() > 0) return bound(x, call, call.flag("cbind") ? 1 : 0);
  const NDArray line_break(DType::Utf8, {});
  *ArrayAccess::write(line_break).as<std::string>() = "\n";
  return joined_text(joined_text(x[0], x.builder.constant(line_break)), x[1]);
}

Var reshaped(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  const Dims shape = {call.size("rows"), call.size("cols")};
  check_shape(shape);
  return call.flag("by_row") ? reshape(a, shape)
                             : transpose_matrices(reshape(transpose_matrices(a), {shape[1], shape[0]}));
}

Var diagonal(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  if (a.size(1) == 1) return invoke("matrix_diag", {flat(a)});
  expect_square(call);
  return expand(diagonal_of(a), 1);
}

Var triangle(const Inputs& x, const Call& call, const char* comparison) {
  const Var a = matrix_at(x, call, 0);
  const Var rows = expand(count_to(x.builder, a.size(0)), 1);
  const Var inside = invoke(fmt::format("{}{}", comparison, call.flag("diag") ? "_equal" : ""),
                            {rows, count_to(x.builder, a.size(1))});
  return select(inside, call.flag("values") ? a : number_like(a, 1), number_like(a, 0));
}

// The rows are sorted stably by each key in turn, from the last.
Var sorted_rows(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  const Var keys = transpose_matrices(take(a, flipped(indices_of(x[1], "columns to sort by"), 0), 1));
  const Var order = x.builder.scan({count_to(x.builder, a.size(0))}, {keys}, [&](const Vars& now) {
    return Vars{
        take(now[0], invoke("argsort", {take(now[1], now[0], 0)}, {{"descending", call.flag("decreasing")}}), 0)};
  })[0];
  return call.flag("index_return") ? expand(as_real(order + 1), 1) : take(a, order, 0);
}

int64_t margin_of(const Call& call) { return static_cast<int64_t>(call.choice("margin", {"rows", "cols"})); }

Var kept_of(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  if (!x[1]) return reduce("any", a, {1 - margin_of(call)});
  require(product(x[1].shape()) == a.size(margin_of(call)), "input 'select': expected {} elements, got {}",
          a.size(margin_of(call)), x[1].type());
  return cast(flat(x[1]), DType::Bool);
}

Var without_empty(const Inputs& x, const Call& call) {
  const int64_t axis = margin_of(call);
  const Var kept = take(x[0], true_indices(kept_of(x, call), call.size("count")), axis);
  const bool gives_zeros = call.flag("empty.return") || call.flag("early");
  return gives_zeros && kept.size(axis) == 0 ? pad_axis(kept, axis, 0, 1) : kept;
}

}  // namespace

void declare_indexing(Dialect& opcodes) {
  const NamedAttributes window = {{"top", 2}, {"bottom", 3}, {"left", 1}, {"right", 4}};
  for (const char* opcode : {"rightIndex", "rangeReIndex"})
    opcodes.declare(opcode, "a #top #bottom #left #right out").composite(slice_of).sample({floats({3, 5})}, window);
  opcodes.declare("leftIndex", "a b #top #bottom #left #right out")
      .composite(with_slice)
      .sample({floats({3, 5}), floats({2, 4})}, window);
  opcodes.declare("append", "a b - out !cbind")
      .composite(appended)
      .sample({floats({3, 5}), floats({3, 2})}, {{"cbind", true}});
  opcodes.declare("cbind", "parts... out")
      .composite([](const Inputs& x, const Call& call) { return bound(x, call, 1); })
      .sample({floats({3, 5}), floats({3, 2})});
  opcodes.declare("rbind", "parts... out")
      .composite([](const Inputs& x, const Call& call) { return bound(x, call, 0); })
      .sample({floats({3, 5}), floats({2, 5})});
  opcodes.declare("r'", "a out")
      .composite([](const Inputs& x, const Call& call) { return transpose_matrices(matrix_at(x, call, 0)); })
      .sample({floats({3, 5})});
  opcodes.declare("rev", "a out")
      .composite([](const Inputs& x, const Call& call) { return flipped(matrix_at(x, call, 0), 0); })
      .sample({floats({3, 5})});
  opcodes.declare("rshape", "a #rows #cols - !by_row out | a #rows #cols !by_row out")
      .composite(reshaped)
      .sample({floats({3, 5})}, {{"rows", 5}, {"cols", 3}});
  opcodes.declare("rdiag", "a out").composite(diagonal).sample({floats({3, 1})}).sample({floats({3, 3})});
  for (const auto& [opcode, comparison] : {std::pair("lowertri", "greater"), std::pair("uppertri", "less")}) {
    opcodes.declare(opcode, "= target !diag !values out")
        .composite([comparison](const Inputs& x, const Call& call) { return triangle(x, call, comparison); })
        .sample({floats({3, 5})}, {{"values", true}});
  }
  opcodes.declare("rsort", "a by !decreasing !index_return out")
      .composite(sorted_rows)
      .sample({floats({3, 5}), int64s({2, 1}, 1, 6)});
  opcodes.declare("rmempty", "= target select? $margin !empty.return !bRmEmptyBC out")
      .attributes({attr::integer("count").optional()})
      .sized_by_data(
          {"count", [](const Inputs& x, const Call& call) { return invoke("countNonZero", {kept_of(x, call)}); }})
      .composite(without_empty)
      .sample({int64s({6, 2}, 0, 2)}, {{"margin", "rows"}});
}

}  // namespace ndg::core::systemml
