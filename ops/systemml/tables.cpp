// These opcodes make contingency tables, one-hot rows and grouped aggregates.
#include <limits>

#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

// An index beyond the result is sent to a spare row or column, which is then cut off.
Var limited(const Var& indices, const Dim& size) {
  return invoke("minimum", {indices, size_value(indices.builder(), size)});
}

Var tallied(const Var& rows, const Var& columns, const Var& weights, const Dims& shape) {
  check_shape(shape);
  Builder& builder = rows.builder();
  const Dims room = {shape[0] + 1, shape[1] + 1};
  check_shape(room);
  const Var cells = limited(rows, shape[0]) * size_value(builder, room[1]) + limited(columns, shape[1]);
  const Dims count = broadcast(cells.shape(), weights.shape());
  const Var sums = put(full(builder, {DType::Float64, {product(room)}}, 0), broadcast_to(cells, count),
                       broadcast_to(weights, count), "add");
  return narrow(narrow(reshape(sums, room), 0, 0, shape[0]), 1, 0, shape[1]);
}

void declare_table(Dialect& opcodes, const char* opcode, Var (*rows_of)(const Inputs&)) {
  opcodes.declare(opcode, "a b weights #rows #cols out !ignore_zeros")
      .attributes({attr::integers("spanned").optional()})
      .sized_by_data({"spanned",
                      [rows_of](const Inputs& x, const Call&) {
                        return invoke("stack",
                                      {count_spanned_by(rows_of(x)), count_spanned_by(indices_of(x[1], "indices"))});
                      }})
      .composite([rows_of](const Inputs& x, const Call& call) {
        Dims shape = call.sizes("spanned");
        require(shape.size() == 2 && !call.flag("ignore_zeros"), "a table that passes over zeros is not supported");
        if (call.size("rows") >= 0 && call.size("cols") >= 0) shape = {call.size("rows"), call.size("cols")};
        return tallied(rows_of(x), indices_of(x[1], "indices"), flat(as_real(x[2])), shape);
      })
      .sample({int64s({6, 1}, 1, 4), int64s({6, 1}, 1, 5), floats({6, 1})}, {{"rows", -1}, {"cols", -1}});
}

Var one_hot(const Inputs& x, const Call& call) {
  Var values = matrix_at(x, call, 0);
  call.expect_shape(0, {values.size(0), 1});
  if (call.flag("cast")) values = as_real(cast(values, DType::Int64));
  if (!call.flag("ignore"))
    values = only_if(values, invoke("greaterthan_scalar", {values}, {{"scalar", 0}}),
                     "input 'target': expected positive values");
  const Var rows = as_real(invoke("equals", {values, as_real(count_to(x.builder, call.size("max")) + 1)}));
  return call.choice("dir", {"cols", "rows"}) == 0 ? rows : transpose_matrices(rows);
}

// A group with no rows gives 0.
Var grouped(const Inputs& x, const Call& call) {
  const size_t kind = call.choice("fn", {"sum", "count", "mean", "variance", "min", "max"});
  const Var indices = indices_of(x[1], "groups");
  const Dim count = call.size("ngroups");
  const Var given = matrix_at(x, call, 0);
  const Var rows = given.size(0) == 1 && indices.size(0) > 1 ? transpose_matrices(given) : given;
  const Var groups = limited(indices, count);
  const auto gathered = [&](const Var& values, const char* combine = "add", double start = 0) {
    return put(full(x.builder, {DType::Float64, {count + 1, rows.size(1)}}, start), groups, values, combine);
  };
  const Var sizes = gathered(broadcast_to(number_like(rows, 1), rows.shape()));
  const Var sums = gathered(rows);
  const Var means = invoke("divide_no_nan", {sums, sizes});
  const Var squares = gathered(invoke("square", {rows - take(means, groups, 0)}));
  const auto extremes = [&](const char* combine, double start) {
    return select(sizes, gathered(rows, combine, start), sizes);
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Vars results = {sums,
                        sizes,
                        means,
                        squares / invoke("max_scalar", {sizes + -1}, {{"scalar", 1}}),
                        extremes("min", kInfinity),
                        extremes("max", -kInfinity)};
  return narrow(results[kind], 0, 0, count);
}

}  // namespace

void declare_tables(Dialect& opcodes) {
  declare_table(opcodes, "ctable", [](const Inputs& x) { return indices_of(x[0], "indices"); });
  declare_table(opcodes, "ctableexpand", [](const Inputs& x) { return count_to(x.builder, product(x[1].shape())); });
  opcodes.declare("rexpand", "= target #max $dir !cast !ignore out")
      .composite(one_hot)
      .sample({int64s({6, 1}, 1, 5)}, {{"max", 4}, {"dir", "cols"}});
  opcodes.declare("groupedagg", "= target groups $fn #ngroups? out")
      .sized_by_data(
          {"ngroups", [](const Inputs& x, const Call&) { return count_spanned_by(indices_of(x[1], "groups")); }})
      .composite(grouped)
      .sample({floats({6, 2}), int64s({6, 1}, 1, 4)}, {{"fn", "mean"}, {"ngroups", 3}});
}

}  // namespace ndg::core::systemml
