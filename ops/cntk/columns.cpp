// CNTK's ops on whole columns: Khatri-Rao products, products with shifted columns, masks and rearrangements.
#include "ops/cntk/cntk.h"
#include "ops/cntk/sparse_rules.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Var khatri_rao(const Inputs& x, const Call& call) {
  expect_same_columns(call);
  return reshape(expand(x[1], 1) * x[0], {x[0].size(0) * x[1].size(0), x[0].size(1)});
}

// Returns the rows as [rows / inner, inner, columns].
Var in_blocks(const Var& x, const Dim& count, bool counts_blocks) {
  require(count > 0 && x.size(0) / count * count == x.size(0), "input 'x': expected a multiple of {} rows, got {}",
          count, x.size(0));
  return with_axis_split(x, 0, counts_blocks ? Dims{count, x.size(0) / count} : Dims{x.size(0) / count, count});
}

Var column_reshape_product(const Inputs& x, const Call& call) {
  expect_same_columns(call);
  if (call.flag("transpose")) return reduce("reduce_sum", in_blocks(x[0], x[1].size(0), false) * x[1], {1});
  return reduce("reduce_sum", in_blocks(x[0], x[1].size(0), true) * expand(x[1], 1), {0});
}

// For each offset, returns the index of the column that lies so far after each column, wrapping round the end.
Var shifted_indices(const Var& offsets, const Dim& columns) {
  Builder& builder = offsets.builder();
  return invoke("floormod", {expand(offsets, -1) + count_to(builder, columns), size_value(builder, max(columns, 1))});
}

// The offsets are zeros for the positive samples, and then shift, shift + 1, ... for the negative ones.
Var sample_offsets(Builder& builder, const Call& call, const Dim& positives) {
  const Var negatives = count_to(builder, size_from(call, "negatives", 0)) + size_value(builder, call.size("shift"));
  return pad_axis(negatives, 0, positives, 0);
}

Var shifted_inner_products(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_shape(1, x[0].shape());
  const Var others = take(x[1], shifted_indices(sample_offsets(x.builder, call, 1), x[0].size(1)), 1);
  return reduce("reduce_sum", expand(x[0], 1) * others, {0});
}

Var shifted_product(const Inputs& x, const Call& call) {
  expect_same_columns(call);
  call.expect_shape(0, {1, x[1].size(1)});
  const Var indices = shifted_indices(size_value(x.builder, call.size("shift")), x[1].size(1));
  return call.flag("shift_row") ? take(x[0], indices, 1) * x[1] : x[0] * take(x[1], indices, 1);
}

Var stack_shifted(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Var offsets = sample_offsets(x.builder, call, size_from(call, "positives", 0));
  const Var blocks = move_axis(take(x[0], shifted_indices(offsets, x[0].size(1)), 1), 1, 0);
  return reshape(blocks, {offsets.size(0) * x[0].size(0), x[0].size(1)});
}

Var fold_shifted(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Var offsets = sample_offsets(x.builder, call, size_from(call, "positives", 0));
  const Var blocks = in_blocks(x[0], offsets.size(0), true);
  const Var sources = broadcast_to(expand(shifted_indices(0 - offsets, x[0].size(1)), 1), blocks.shape());
  return reduce("reduce_sum", invoke("take_along_axis", {blocks, sources}, {{"axis", 2}}), {0});
}

Var shift_columns(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Dim shift = min(max(call.size("shift"), 0 - x[0].size(1)), x[0].size(1));
  return invoke("identity", {pad_axis(x[0], 1, shift, 0 - shift)});
}

Var tensor_shuffle(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Dims& sizes = call.sizes("sizes");
  require(sizes.size() == 5, "attribute 'sizes': expected 5 numbers, got {}", sizes.size());
  check_shape(sizes);
  const Var tensor = reshape(transpose_matrices(x[0]), {sizes.rbegin(), sizes.rend()});
  return transpose_matrices(reshape(permute(tensor, {0, 3, 2, 1, 4}), {x[0].size(1), x[0].size(0)})) *
         call.scalar("scale");
}

Var count_differences(const Inputs& x, const Call& call) {
  expect_same_columns(call);
  if (!call.flag("search")) call.expect_shape(1, x[0].shape());
  const Var same = call.flag("search") ? reduce("any", invoke("equals", {narrow(x[0], 0, 0, 1), x[1]}), {0})
                                       : invoke("equals", x.all);
  return invoke("countZero", {same});
}

Var mask_columns(const Inputs& x, const Call& call) {
  expect_same_columns(call);
  call.expect_shape(1, {1, x[0].size(1)});
  return select(invoke("equals_scalar", {x[1]}, {{"scalar", 1}}), x[0], number_like(x[0], call.scalar("value")));
}

Var drop_frames(const Inputs& x, const Call& call) {
  expect_same_columns(call);
  call.expect_shape(2, x[1].shape());
  const Var is_label = compute("is_label", {x[1]}, [](Terms& labels) { return abs(labels[0] - 1) < 0.1; });
  const Var labels_above = invoke("running_sum", {is_label}, {{"axis", 0}, {"exclusive", true}});
  const Var is_unlikely = invoke("lessthan_scalar", {x[2]}, {{"scalar", call.scalar("threshold")}});
  const Var drops = compute("drops", {is_label, labels_above, is_unlikely},
                            [](Terms& each) { return each[0] & (each[1] == 0) & each[2]; });
  return select(reduce("any", drops, {0}), number_like(x[0], 0), x[0]);
}

void declare_shifts(Registry& registry) {
  const SampleInput matrix{{6, 5}};
  declare_cntk(registry, "shifted_inner_products",
               "In row 0, each column of a times that of b. In the rows after it, each times the columns of b that lie "
               "shift, shift + 1, ... further on, counted round the end.",
               {real("a"), real("b")})
      .attributes({attr::integer("shift"), attr::integer("negatives")})
      .composite(shifted_inner_products)
      .sample({matrix, matrix}, {{"shift", 2}, {"negatives", 3}});
  declare_cntk(registry, "shifted_product",
               "A [1, columns] row times x, where x, or else the row, is read shift columns further on, counted round "
               "the end.",
               {real("row"), real("x")})
      .attributes({attr::integer("shift"), attr::flag("shift_row")})
      .composite(shifted_product)
      .sample({SampleInput{{1, 5}}, matrix}, {{"shift", 2}});
  const auto declare_stacking = [&](const char* name, const char* doc, Var (*trace)(const Inputs&, const Call&)) {
    declare_cntk(registry, name, doc, {real("x")})
        .attributes({attr::integer("shift"), attr::integer("positives", 1), attr::integer("negatives")})
        .composite(trace)
        .sample({matrix}, {{"shift", 1}, {"negatives", 2}});
  };
  declare_stacking("stack_shifted",
                   "Some positive copies of x, and below them negative ones that are read shift, shift + 1, ... "
                   "columns further on, counted round the end.",
                   stack_shifted);
  declare_stacking("fold_shifted", "The adjoint of stack_shifted.", fold_shifted);
  declare_cntk(registry, "shift_columns",
               "The columns moved right by shift, or left if it is negative, with zeros behind.", {real("x")})
      .attributes({attr::integer("shift")})
      .composite(shift_columns)
      .sample({matrix}, {{"shift", -2}});
}

}  // namespace

void declare_cntk_columns(Registry& registry) {
  declare_shifts(registry);
  const SampleInput matrix{{6, 5}};
  declare_cntk(registry, "khatri_rao",
               "For each column, all products of an element of a and one of b. a's index runs fastest.",
               {real("a"), real("b")})
      .composite(khatri_rao)
      .sample({matrix, SampleInput{{2, 5}}});
  declare_cntk(registry, "column_reshape_product",
               "Each column of x as a column-major matrix, or its transpose, times that column of y. These are the "
               "gradients of khatri_rao for a and for b.",
               {real("x"), real("y")})
      .attributes({attr::flag("transpose")})
      .composite(column_reshape_product)
      .sample({matrix, SampleInput{{2, 5}}})
      .sample({matrix, SampleInput{{2, 5}}}, {{"transpose", true}});
  declare_cntk(registry, "fold_rows", "The sum of the equal blocks of rows that x has, some repeats of them.",
               {real("x")})
      .attributes({attr::integer("repeats")})
      .composite([](const Inputs& x, const Call& call) {
        call.expect_rank(0, 2);
        return reduce("reduce_sum", in_blocks(x[0], call.size("repeats"), true), {0});
      })
      .sample({matrix}, {{"repeats", 3}});
  declare_cntk(registry, "tensor_shuffle",
               "A matrix read in column-major order as five sizes, with the second and fourth exchanged, times scale.",
               {real("x")})
      .attributes({attr::integers("sizes"), attr::number("scale", 1.0)})
      .composite(tensor_shuffle)
      .on_sparse(sparse_rules::tensor_shuffle)
      .sample({matrix}, {{"sizes", Axes{1, 2, 1, 3, 5}}});
  declare_cntk(registry, "count_differences",
               "How many elements of a and b differ. With search, how many columns of b lack the first of a's.",
               {"a", "b"})
      .attributes({attr::flag("search")})
      .composite(count_differences)
      .sample({matrix, matrix})
      .sample({matrix, matrix}, {{"search", true}});
  declare_cntk(registry, "mask_columns", "x, with a value in each column where a [1, columns] mask is not 1.",
               {real("x"), {"mask", TypeSet::Integer}})
      .attributes({attr::number("value", 0.0)})
      .composite(mask_columns)
      .sample({matrix, SampleInput{{1, 5}, 0, 3, DType::Int8}});
  declare_cntk(registry, "drop_frames",
               "x, with zeros in each column whose first label, within 0.1 of 1, has a posterior under the threshold.",
               {real("x"), "labels", real("posteriors")})
      .attributes({attr::number("threshold")})
      .composite(drop_frames)
      .sample({matrix, SampleInput{{3, 5}, 0, 2, DType::Int32}, SampleInput{{3, 5}}}, {{"threshold", 0.5}});
}

}  // namespace ndg::core
