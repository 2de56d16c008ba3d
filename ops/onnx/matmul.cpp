#include "ops/onnx/matmul.h"

namespace ndg::core::onnx {
namespace {

bool is_whole(const Call& call, const char* factor) { return call.scalar(factor).fits(DType::Int64); }

Var scaled(const Var& x, const Call& call, const char* factor) {
  if (call.number(factor) == 1) return x;
  return x * (is_floating(x.dtype()) ? call.scalar(factor) : call.scalar(factor).to_int64());
}

// Integers stay exact unless a factor has a fraction.
Var gemm(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank(1, 2);
  const bool keeps_type = is_floating(x[0].dtype()) || (is_whole(call, "alpha") && is_whole(call, "beta"));
  const auto term = [&](const Var& value, const char* factor) {
    return scaled(keeps_type ? value : cast(value, DType::Float64), call, factor);
  };
  const Var result =
      term(invoke("matmul", {x[0], x[1]}, {{"transpose_a", call.get("transA")}, {"transpose_b", call.get("transB")}}),
           "alpha");
  if (!x[2] || call.number("beta") == 0) return cast(result, x[0].dtype());
  call.expect_broadcast_to(2, result.shape());
  return cast(result + term(x[2], "beta"), x[0].dtype());
}

Var grouped_matmul(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_rank(1, 3);
  call.expect_rank(2, 2);
  const Dims choices = {x[0].size(0), x[2].size(1)};
  call.expect_shape(2, choices);
  const Var rows = with_axes_merged(broadcast_to(expand(x[0], 1), joined(choices, {x[0].size(1)})), 0, 2);
  const Var products = by_groups(rows, flat(x[2]), x[1].size(0), [&](const Var& block, const Var& group) {
    const Var sums = invoke("matmul", {block, take(x[1], group, 0)}, {{"transpose_b", call.get("transB")}});
    return x[3] ? sums + take(x[3], group, 0) : sums;
  });
  return with_axis_split(products, 0, choices);
}

}  // namespace

// The rows are sorted into blocks of one size, each of one group and padded with zeros. No size then depends on data,
// and the padding at most doubles the work.
Var by_groups(const Var& rows, const Var& groups, const Dim& group_count,
              const std::function<Var(const Var&, const Var&)>& apply) {
  Builder& builder = rows.builder();
  const Dim count = rows.size(0);
  const Dim block_size = max(divide_up(count, group_count), 1);
  const Dim blocks = min(count, count / block_size + group_count);
  const Var size = size_value(builder, block_size);
  const Var checked = take(count_to(builder, group_count), groups, 0);
  const Var members =
      put(full(builder, {DType::Int64, {group_count}}, 0), checked, full(builder, checked.type(), 1), "add");
  const Var own_blocks = (members + size + -1) / size;
  const Var block_ends = invoke(ops::running_sum, {own_blocks});
  const Var shifts = (block_ends - own_blocks) * size - invoke(ops::running_sum, {members}, {{"exclusive", true}});
  const Var order = invoke(ops::argsort, {checked});
  const Var slots = put(order, order, count_to(builder, count) + take(shifts, take(checked, order, 0), 0), "replace");

  const Var padded = put(full(builder, {rows.dtype(), {blocks * block_size, rows.size(1)}}, 0), slots, rows, "replace");
  const Var owners = invoke("minimum", {invoke(ops::searchsorted, {block_ends, count_to(builder, blocks)}),
                                        size_value(builder, group_count - 1)});
  const Vars results = builder.scan({}, {with_axis_split(padded, 0, {blocks, block_size}), owners},
                                    [&](const Vars& block) { return Vars{apply(block[0], block[1])}; });
  return take(with_axes_merged(results[0], 0, 2), slots, 0);
}

void declare_matmul(Registry& registry) {
  declare(registry, "GroupedMatMul", "The product of each row with the matrices of the groups that it chooses.",
          "input weights group_indices bias?", {attr::flag("transB")})
      .composite(grouped_matmul)
      .sample({floats({5, 4}), floats({3, 4, 6}), int64s({5, 2}, 0, 3), floats({3, 6})});
  declare(registry, "Det", "The determinant of each matrix.", "X")
      .composite([](const Inputs& x, const Call&) { return invoke("matrix_determinant", x.all); })
      .sample({SampleInput{{2, 3, 3}, -1, 1, {}, 3}});
  declare(registry, "MatMul", "The matrix product, with NumPy's rules for vectors and batches.", "A B")
      .composite([](const Inputs& x, const Call&) { return invoke("matmul", x.all); })
      .sample({floats({2, 3, 4}), floats({4, 5})});
  declare(registry, "Gemm", "alpha A B + beta C, where A and B may be transposed.", "A B C?",
          {attr::number("alpha", 1), attr::number("beta", 1), attr::flag("transA"), attr::flag("transB")})
      .composite(gemm)
      .sample({floats({3, 4}), floats({5, 4}), floats({5})}, {{"alpha", 0.5}, {"transB", true}});
  declare(registry, "Einsum", "A sum of products, written in Einstein's notation.", "Inputs...",
          {attr::text("equation")})
      .composite([](const Inputs& x, const Call& call) {
        return invoke("einsum", x.all, {{"equation", call.get("equation")}});
      })
      .sample({floats({3, 4}), floats({4, 5})}, {{"equation", "ij,jk->ki"}});
}

}  // namespace ndg::core::onnx
