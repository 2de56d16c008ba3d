// These opcodes are matrix products, solvers and factorisations.
#include "ops/matrix_algebra.h"
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

Var transposed_if(bool transposes, const Var& a) { return transposes ? transpose_matrices(a) : a; }

Var square_at(const Inputs& x, const Call& call) {
  expect_square(call);
  return matrix_at(x, call, 0);
}

Var symmetric_at(const Inputs& x, const Call& call) {
  constexpr double kTolerance = 1e-10;
  const Var a = square_at(x, call);
  const Var gap = invoke("reduce_norm_max", {a - transpose_matrices(a)});
  return only_if(a, invoke("less_equal", {gap, invoke("reduce_norm_max", {a}) * kTolerance}),
                 "input 'a': expected a symmetric matrix");
}

Var chain(const Inputs& x, const Call& call) {
  const size_t kind = call.choice("kind", {"XtXv", "XtwXv", "XtXvy"});
  require((kind > 0) == call.has_input(2), "{} takes {} inputs", call.text("kind"), kind > 0 ? 3 : 2);
  const Var product = matmul(matrix_at(x, call, 0), matrix_at(x, call, 1));
  if (kind > 0) call.expect_shape(2, product.shape());
  return matmul(transpose_matrices(x[0]), kind == 0 ? product : kind == 1 ? product * x[2] : product - x[2]);
}

// The CPU instruction of SystemDS 3.x takes only a square system.
Var solution(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  const bool is_tall = (call.flag("gpu") || call.flag("early")) && a.size(0) > a.size(1);
  const Vars system = {a, matrix_at(x, call, 1)};
  return is_tall ? invoke("lstsq", system, {{"fast", false}}) : invoke("solve", system);
}

// Once the matrix is shifted to have no negative eigenvalue, its singular vectors are its eigenvectors. Unlike those of
// eig, they are orthogonal where eigenvalues repeat.
Vars eigen(const Inputs& x, const Call& call) {
  const Var a = symmetric_at(x, call);
  const Var shifted = a + identities_like(a) * invoke("reduce_norm2", {a});
  const Var vectors = flipped(invoke_all(x.builder, "svd", {shifted}, {{"with_vectors", true}})[1], 1);
  return {expand(reduce("reduce_sum", vectors * matmul(a, vectors), {0}), 1), vectors};
}

Vars singular_values(const Inputs& x, const Call& call) {
  const Vars parts = invoke_all(x.builder, "svd", {matrix_at(x, call, 0)}, {{"with_vectors", true}});
  return {parts[1], invoke("matrix_diag", {parts[0]}), parts[2]};
}

Vars lower_and_upper(const Inputs& x, const Call& call) {
  const Vars parts = invoke_all(x.builder, "lu", {square_at(x, call)});
  const Var identity = identities_like(parts[0]);
  return {take(identity, parts[1], 0), strictly_lower_triangle(parts[0]) + identity, upper_triangle(parts[0])};
}

// The core op qr does not give its reflectors. Each is scaled so that its first element is 1 + |a| / length.
Vars reflectors_and_upper(const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  const Dim steps = min(a.size(0), a.size(1));
  const Var rows = count_to(x.builder, a.size(0));
  const Vars results = x.builder.scan({a}, {count_to(x.builder, steps)}, [&](const Vars& now) {
    const Var column = take(now[0], now[1], 1) * as_real(invoke("greater_equal", {rows, now[1]}));
    const Var length = invoke("reduce_norm2", {column});
    const Var is_positive = invoke("greaterthan_scalar", {take(column, now[1], 0)}, {{"scalar", 0}});
    const Var scaled = invoke("divide_no_nan", {column, select(is_positive, length, 0 - length)});
    const Var reflector = scaled + as_real(invoke("equals", {rows, now[1]})) * invoke("sign", {length});
    const Var weights = invoke("divide_no_nan", {matmul(expand(reflector, 0), now[0]), take(reflector, now[1], 0)});
    return Vars{now[0] - expand(reflector, 1) * weights, reflector};
  });
  return {pad_axis(transpose_matrices(results[1]), 1, 0, a.size(1) - steps), upper_triangle(results[0])};
}

}  // namespace

void declare_linear_algebra(Dialect& opcodes) {
  const SampleInput square = {{3, 3}, -1, 1, DType::Float64, 4};
  // Integers have no gradient, so the suite takes no finite differences, which would break the symmetry.
  const SampleInput symmetric = {{2, 2}, 1, 1, DType::Int64, 4};
  opcodes.declare("ba+*", "a b out !transpose_a !transpose_b")
      .composite([](const Inputs& x, const Call& call) {
        return matmul(transposed_if(call.flag("transpose_a"), matrix_at(x, call, 0)),
                      transposed_if(call.flag("transpose_b"), matrix_at(x, call, 1)));
      })
      .sample({floats({3, 4}), floats({4, 5})});
  opcodes.declare("tsmm", "a out $side")
      .composite([](const Inputs& x, const Call& call) {
        const Var left = transposed_if(call.choice("side", {"LEFT", "RIGHT"}) == 0, matrix_at(x, call, 0));
        return matmul(left, transpose_matrices(left));
      })
      .sample({floats({3, 5})}, {{"side", "LEFT"}});
  opcodes.declare("mmchain", "x v out $kind | x v w? out $kind")
      .composite(chain)
      .sample({floats({3, 5}), floats({5, 1}), floats({3, 1})}, {{"kind", "XtwXv"}});
  opcodes.declare("solve", "a b out").composite(solution).sample({square, floats({3, 2})});
  opcodes.declare("inverse", "a out")
      .composite([](const Inputs& x, const Call& call) { return invoke("matrix_inverse", {square_at(x, call)}); })
      .sample({square});
  opcodes.declare("det", "a out")
      .composite([](const Inputs& x, const Call& call) { return invoke("matrix_determinant", {square_at(x, call)}); })
      .sample({square});
  opcodes.declare("cholesky", "a out")
      .composite([](const Inputs& x, const Call& call) { return invoke("cholesky", {symmetric_at(x, call)}); })
      .sample({symmetric});
  opcodes.declare("eigen", "a out out").composite(eigen).sample({symmetric});
  opcodes.declare("svd", "a out out out").composite(singular_values).sample({square});
  opcodes.declare("lu", "a out out out").composite(lower_and_upper).sample({square});
  opcodes.declare("qr", "a out out").composite(reflectors_and_upper).sample({square});
}

}  // namespace ndg::core::systemml
