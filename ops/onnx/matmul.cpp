#include "ops/onnx/dialect.h"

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

}  // namespace

void declare_matmul(Registry& registry) {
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
