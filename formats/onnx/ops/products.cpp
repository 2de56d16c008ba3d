#include "formats/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

Var gemm(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank(1, 2);
  const Var result =
      invoke("matmul", {x[0], x[1]},
             {{"transpose_a", call.get("transA")}, {"transpose_b", call.get("transB")}, {"alpha", call.get("alpha")}});
  if (!x[2] || call.number("beta") == 0) return cast(result, x[0].dtype());
  call.expect_broadcast_to(2, result.shape());
  return cast(result + (call.number("beta") == 1 ? x[2] : x[2] * call.scalar("beta")), x[0].dtype());
}

}  // namespace

void declare_products(Registry& ops) {
  declare(ops, "MatMul", "A B").composite([](const Inputs& x, const Call&) { return invoke("matmul", x.all); });
  declare(ops, "Gemm", "A B C?",
          {attr::number("alpha", 1), attr::number("beta", 1), attr::flag("transA"), attr::flag("transB")})
      .composite(gemm);
  declare(ops, "Einsum", "Inputs...", {attr::text("equation")}).composite([](const Inputs& x, const Call& call) {
    return invoke("einsum", x.all, {{"equation", call.get("equation")}});
  });
}

}  // namespace ndg::core::onnx
