// The diagonals and triangles of the matrices in the last two axes.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

// Returns whether each element lies from the diagonal `lowest` to `highest`, which are counted upward from the main
// one.
Var band(Builder& builder, const Dim& rows, const Dim& columns, const Dim& lowest, const Dim& highest) {
  return compute("band",
                 {expand(count_to(builder, rows), 1), count_to(builder, columns), size_value(builder, lowest),
                  size_value(builder, highest)},
                 [](Terms& t) { return (t[1] - t[0] >= t[2]) & (t[1] - t[0] <= t[3]); });
}

Var keep_band(const Var& x, const Dim& lowest, const Dim& highest) {
  return select(band(x.builder(), x.size(-2), x.size(-1), lowest, highest), x, number_like(x, 0));
}

Var band_part(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const Dim& below = call.size("below");
  const Dim& above = call.size("above");
  return keep_band(x[0], 0 - (below < 0 ? x[0].size(-2) : below), above < 0 ? x[0].size(-1) : above);
}

Var upper_triangle(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  const Var matrices = x[0].rank() == 1 ? broadcast_to(x[0], {x[0].size(0), x[0].size(0)}) : x[0];
  return keep_band(matrices, call.size("diagonal"), matrices.size(-1));
}

Var diagonals(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const Dim columns = x[0].size(-1);
  const Var lines = reshape(x[0], joined(slice(x[0].shape(), 0, x[0].rank() - 2), {x[0].size(-2) * columns}));
  return invoke("narrow", {lines},
                {{"axis", -1}, {"start", 0}, {"count", min(x[0].size(-2), columns)}, {"step", columns + 1}});
}

Var set_diagonals(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const Dim length = min(x[0].size(-2), x[0].size(-1));
  call.expect_shape(1, joined(slice(x[0].shape(), 0, x[0].rank() - 2), {length}));
  const Var padded = pad_axis(cast(x[1], x[0].dtype()), x[1].rank() - 1, 0, x[0].size(-1) - length);
  return select(band(x.builder, x[0].size(-2), x[0].size(-1), 0, 0), expand(padded, -2), x[0]);
}

Var from_diagonals(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  return keep_band(broadcast_to(expand(x[0], -2), joined(x[0].shape(), {x[0].size(-1)})), 0, 0);
}

Var identities(const Inputs& x, const Call& call) {
  const Dim& rows = call.size("rows");
  const Dim& columns = call.has("columns") ? call.size("columns") : rows;
  return broadcast_to(cast(band(x.builder, rows, columns, 0, 0), call.dtype("dtype")),
                      joined(call.sizes("batch"), {rows, columns}));
}

}  // namespace

void declare_diagonals(Registry& registry) {
  const SampleInput matrices{{3, 5, 7}};
  registry
      .declare("matrix_band_part",
               "x, with zeros beyond some diagonals below and above the main one. A negative count keeps all.")
      .inputs({"x"})
      .attributes({attr::integer("below").or_input(1), attr::integer("above").or_input(2)})
      .composite(band_part)
      .sample({matrices}, {{"below", 1}, {"above", -1}});
  registry.declare("triu", "x, with zeros below a diagonal. A vector stands for each row of a square.")
      .inputs({"x"})
      .attributes({attr::integer("diagonal", 0)})
      .composite(upper_triangle)
      .sample({matrices}, {{"diagonal", -1}});
  registry.declare("tri", "Ones on and below a diagonal, and zeros above it. With columns unset, it is square.")
      .attributes({attr::integer("rows"), attr::integer("columns").optional(), attr::integer("diagonal", 0),
                   attr::dtype("dtype", DType::Float32)})
      .composite([](const Inputs& x, const Call& call) {
        const Dim& rows = call.size("rows");
        return cast(
            band(x.builder, rows, call.has("columns") ? call.size("columns") : rows, 0 - rows, call.size("diagonal")),
            call.dtype("dtype"));
      })
      .sample({}, {{"rows", 3}, {"columns", 5}, {"diagonal", 1}});
  registry.declare("eye", "Identity matrices, for each position in a batch. With columns unset, they are square.")
      .attributes({attr::integer("rows").or_input(0), attr::integer("columns").or_input(1).optional(),
                   attr::integers("batch", Axes()).or_input(2), attr::dtype("dtype", DType::Float32)})
      .composite(identities)
      .sample({}, {{"rows", 3}, {"columns", 5}, {"batch", 2}});

  registry.declare("matrix_diag", "Square matrices, with the last axis of x on their diagonals.")
      .inputs({"x"})
      .composite(from_diagonals)
      .sample({SampleInput{{3, 5}}});
  registry.declare("matrix_diag_part", "The diagonal of each matrix.")
      .inputs({"x"})
      .composite(diagonals)
      .on_sparse(sparse_rules::diagonal)
      .sample({matrices});
  registry.declare("matrix_set_diag", "x, with other diagonals.")
      .inputs({"x", "diagonals"})
      .composite(set_diagonals)
      .sample({matrices, SampleInput{{3, 5}}});
  registry.declare("trace", "The sum of each matrix's diagonal.")
      .inputs({"x"})
      .composite([](const Inputs& x, const Call& call) {
        call.expect_rank_from(0, 2);
        return reduce("reduce_sum", invoke("matrix_diag_part", {x[0]}), {-1});
      })
      .sample({matrices});
}

}  // namespace ndg::core
