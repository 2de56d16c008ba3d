// Inverses, determinants and least squares, from the factorisations, and ND4J's diagonals of any rank.
#include <cfloat>

#include "ops/families.h"
#include "ops/matrix_algebra.h"

namespace ndg::core {
namespace {

Var widened(const Var& x) { return cast(x, compute_type(x.dtype())); }

Var inverse(const Inputs& x, const Call& call) {
  expect_square(call);
  return invoke("solve", {x[0], identities_like(x[0])}, {{"adjoint", call.get("adjoint")}});
}

// A permutation's sign is that of the product of its differences.
Var determinant(const Inputs& x, const Call& call) {
  expect_square(call);
  const Vars factors = invoke_all(x.builder, "lu", {widened(x[0])});
  const Var inversions = upper_triangle(invoke("greater", {expand(factors[1], -1), expand(factors[1], -2)}));
  const Var product = reduce("reduce_prod", cast(diagonal_of(factors[0]), DType::Float64), {-1});
  return cast(compute("signed", {product, reduce("countNonZero", inversions, {-2, -1})},
                      [](Terms& t) { return select(t[1] % 2 == 0, t[0], -t[0]); }),
              x[0].dtype());
}

Var sum_of_logarithms(const Var& triangle) {
  return reduce("reduce_sum", invoke("log", {invoke("abs", {diagonal_of(triangle)})}), {-1});
}

Var times_inverse_transposed(const Var& factor, const Var& a) {
  return expand(expand(factor, -1), -1) * invoke("matrix_inverse", {a}, {{"adjoint", true}});
}

// The normal equations square the condition number, so they are solved in float64.
Var by_normal_equations(const Var& a, const Var& b, double penalty) {
  const Var turned = transpose_matrices(a);
  const bool is_tall = a.size(-2) >= a.size(-1);
  const Var gram = is_tall ? matmul(turned, a) : matmul(a, turned);
  const Var solution = invoke("solve", {gram + identities_like(gram) * penalty, is_tall ? matmul(turned, b) : b});
  return is_tall ? solution : matmul(turned, solution);
}

// Singular values that are no more than rounding errors count as 0.
Var by_singular_values(const Var& a, const Var& b, double precision) {
  const Vars factors = invoke_all(a.builder(), "svd", {a}, {{"with_vectors", true}});
  const Var cutoff =
      reduce("amax", factors[0], {-1}, true) * size_value(a.builder(), max(a.size(-2), a.size(-1))) * precision;
  const Var inverses =
      compute("inverses", {factors[0], cutoff}, [](Terms& t) { return select(t[0] <= t[1], 0, 1 / t[0]); });
  return matmul(factors[2], expand(inverses, -1) * matmul(transpose_matrices(factors[1]), b));
}

Var least_squares(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  call.expect_rank(1, x[0].rank());
  call.expect_shape(1, joined(slice(x[0].shape(), 0, x[0].rank() - 1), {x[1].size(-1)}));
  const Var a = cast(x[0], DType::Float64);
  const Var b = cast(x[1], DType::Float64);
  return cast(call.flag("fast") ? by_normal_equations(a, b, call.number("l2"))
                                : by_singular_values(a, b, x[0].dtype() == DType::Float64 ? DBL_EPSILON : FLT_EPSILON),
              call.common_dtype());
}

Var general_diagonal(const Inputs& x, const Call& call) {
  const Dims half = slice(x[0].shape(), 0, x[0].rank() / 2);
  call.expect_shape(0, joined(half, half));
  return reshape(invoke("matrix_diag_part", {reshape(x[0], {product(half), product(half)})}), half);
}

void declare_general_diagonals(Registry& registry) {
  registry
      .declare("diag",
               "An array of twice the rank, which has x[i] at [i, i] and zeros elsewhere. A scalar, a row and a column "
               "count as vectors.")
      .also({"MatrixDiag"})
      .inputs({"x"})
      .composite([](const Inputs& x, const Call&) {
        const Var square = invoke("matrix_diag", {flat(x[0])});
        const bool is_vector = x[0].rank() < 2 || (x[0].rank() == 2 && (x[0].size(0) == 1 || x[0].size(1) == 1));
        return is_vector ? square : reshape(square, joined(x[0].shape(), x[0].shape()));
      })
      .sample({SampleInput{{3, 2}}});
  registry.declare("diag_part", "The inverse of diag.")
      .also({"DiagPart"})
      .inputs({"x"})
      .composite(general_diagonal)
      .sample({SampleInput{{3, 2, 3, 2}}});
}

}  // namespace

void declare_nd4j_inverses(Registry& registry) {
  const auto declare = [&](const char* name, const char* doc) -> OpDecl& {
    return registry.declare(name, doc).inputs({{"a", TypeSet::Floating}}).sample({well_conditioned({2, 4, 4})});
  };
  declare("matrix_inverse",
          "The inverse of each matrix, or with adjoint that of its transpose. A singular one is an error.")
      .attributes({attr::flag("adjoint")})
      .composite(inverse);
  declare("matrix_determinant", "The determinant of each matrix.")
      .composite(determinant)
      .gradient([](const Backward& at, size_t) { return times_inverse_transposed(at.dy[0] * at.y[0], at.x[0]); });
  declare("log_matrix_determinant", "The logarithm of the magnitude of each determinant.")
      .composite([](const Inputs& x, const Call&) {
        return cast(sum_of_logarithms(invoke("lu", {widened(x[0])})), x[0].dtype());
      })
      .gradient([](const Backward& at, size_t) { return times_inverse_transposed(at.dy[0], at.x[0]); });
  declare("logdet", "The logarithm of the determinant of each symmetric, positive definite matrix.")
      .composite([](const Inputs& x, const Call&) {
        return cast(sum_of_logarithms(invoke("cholesky", {widened(x[0])})) * 2, x[0].dtype());
      });

  for (const bool is_main : {true, false}) {
    OpDecl& op =
        registry.declare(is_main ? "lstsq" : "solve_ls",
                         "The shortest x that makes |a x - b|^2 + l2 |x|^2 least. If fast, a needs full rank or an "
                         "l2; if not, it may have any rank, and l2 has no effect.");
    if (is_main) op.also({"MatrixSolveLs"});
    op.inputs({{"a", TypeSet::Floating}, {"b", TypeSet::Floating}})
        .attributes({attr::number("l2", 0).targ(0), attr::flag("fast", true).barg(0)})
        .composite(least_squares)
        .sample({SampleInput{{2, 5, 3}}, SampleInput{{2, 5, 4}}}, {{"l2", 0.5}})
        .sample({SampleInput{{3, 5}}, SampleInput{{3, 2}}}, {{"fast", false}});
  }
  declare_general_diagonals(registry);
}

}  // namespace ndg::core
