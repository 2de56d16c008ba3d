#include "helpers/matmul.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/gradients/rules.h"

namespace ndg::core {
namespace {

Types product_type(const Call& call) {
  call.expect_rank_from(0, 2);
  call.expect_rank_from(1, 2);
  const Type& a = call.input(0);
  const Type& b = call.input(1);
  require(a.size(-1) == b.size(-2), "the shapes {} and {} cannot be multiplied: {} columns against {} rows", a.shape,
          b.shape, a.size(-1), b.size(-2));
  const Dims batch = broadcast(slice(a.shape, 0, a.rank() - 2), slice(b.shape, 0, b.rank() - 2));
  return {{call.common_dtype(), joined(batch, {a.size(-2), b.size(-1)})}};
}

Var nd4j_matmul(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank_from(1, 1);
  const auto as_matrix = [&](const Var& operand, const char* transpose, int64_t new_axis) {
    if (operand.rank() == 1) return expand(operand, new_axis);
    return call.flag(transpose) ? transpose_matrices(operand) : operand;
  };
  Var result = matmul(as_matrix(x[0], "transpose_a", 0), as_matrix(x[1], "transpose_b", 1));
  if (x[0].rank() == 1) result = pick(result, -2, 0);
  if (x[1].rank() == 1) result = pick(result, -1, 0);
  if (call.flag("transpose_result") && x[0].rank() > 1 && x[1].rank() > 1) result = transpose_matrices(result);
  return call.number("alpha") == 1 ? result : result * call.scalar("alpha");
}

}  // namespace

void declare_products(Registry& ops) {
  ops.declare("matrix_product", "The products of the matrices in the last two axes. The axes before them broadcast.")
      .not_in_nd4j()
      .inputs({"a", "b"})
      .kernel({.infer = product_type,
               .run = [](const Operands& on,
                         const Call&) { helpers::matmul(on.device, on.inputs[0], on.inputs[1], on.outputs[0]); }})
      .gradient(rules::matrix_product)
      .sample({SampleInput{{5, 12}}, SampleInput{{12, 7}}})
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{12, 20}}})
      .sample({SampleInput{{3, 1, 5, 12}}, SampleInput{{2, 12, 7}}});

  ops.declare("matmul",
              "alpha a b, where each of the three may be transposed. A vector is a row on the left and a column on the "
              "right.")
      .also({"dot", "gemm", "gemv", "mMul", "mmul"})
      .inputs({"a", "b"})
      .attributes({attr::flag("transpose_a").iarg(0), attr::flag("transpose_b").iarg(1),
                   attr::flag("transpose_result").iarg(2), attr::number("alpha", 1).targ(0)})
      .composite(nd4j_matmul)
      .sample({SampleInput{{12, 5}}, SampleInput{{7, 12}}},
              {{"transpose_a", true}, {"transpose_b", true}, {"transpose_result", true}})
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{12}}}, {{"alpha", 2}})
      .sample({SampleInput{{12}}, SampleInput{{12}}});
}

}  // namespace ndg::core
