// The gradients of the factorisations. Each follows from differentiating the product that the factors make.
#include "ops/autodiff/rules.h"
#include "ops/matrix_algebra.h"

namespace ndg::core::rules {
namespace {

using enum Triangle;

Var turned(const Var& x) { return transpose_matrices(x); }
Var upstream(const Backward& at, size_t result) { return at.dy[result] ? at.dy[result] : zeros_like(at.y[result]); }

// Returns b times the inverse of the triangle's transpose.
Var over_transposed(const Var& b, const Var& a, Triangle triangle) {
  return turned(divided_by(a, triangle, turned(b)));
}

Var through_solution(const Backward& at, size_t input) {
  Attributes opposite = at.call;
  opposite.set(opposite.index_of("adjoint"), !at.call.flag("adjoint"));
  Var of_sides = at.x[0].builder().call(at.call.op(), {at.x[0], at.dy[0]}, opposite).front();
  if (input == 1) return of_sides;
  const Var outer = matmul(of_sides, turned(at.y[0])) * -1;
  return at.call.flag("adjoint") ? turned(outer) : outer;
}

// The matrix must be at least as tall as it is wide.
Var through_thin_qr(const Var& q, const Var& r, const Var& dq, const Var& dr) {
  const Var lower = lower_triangle(matmul(r, turned(dr)) - matmul(turned(dq), q));
  return over_transposed(dq + matmul(q, lower + turned(strictly_lower_triangle(lower))), r, Upper);
}

void expect_unique_columns(const Backward& at, const Var& basis, const Var& gradient) {
  if (gradient && basis.size(-1) > min(at.x[0].size(-2), at.x[0].size(-1)))
    fail(Status::Unsupported, "it has no gradient if full, as the further columns are not unique");
}

// Returns what a change outside the span of the singular vectors adds.
Var outside_span(const Var& own, const Var& gradient, const Var& values, const Var& other) {
  return matmul((gradient - matmul(own, matmul(turned(own), gradient))) / expand(values, -2), turned(other));
}

}  // namespace

Var solve(const Backward& at, size_t input) { return through_solution(at, input); }

Var triangular_solve(const Backward& at, size_t input) {
  const Var gradient = through_solution(at, input);
  return input == 1 ? gradient : at.call.flag("lower") ? lower_triangle(gradient) : upper_triangle(gradient);
}

Var cholesky(const Backward& at, size_t /*input*/) {
  const Var& l = at.y[0];
  const Var lower = lower_triangle(matmul(turned(l), at.dy[0]));
  const Var symmetric = (lower + turned(strictly_lower_triangle(lower))) * 0.5;
  return divided_by(l, Lower, turned(divided_by(l, Lower, symmetric, true)), true);
}

Var lu(const Backward& at, size_t /*input*/) {
  const Var l = strictly_lower_triangle(at.y[0]) + identities_like(at.y[0]);
  const Var u = upper_triangle(at.y[0]);
  const Var inner = strictly_lower_triangle(matmul(turned(l), strictly_lower_triangle(at.dy[0]))) +
                    upper_triangle(matmul(upper_triangle(at.dy[0]), turned(u)));
  const Var of_product = over_transposed(divided_by(l, Lower, inner, true), u, Upper);
  const Var rows = broadcast_to(expand(invoke("argsort", {at.y[1]}), -1), of_product.shape());
  return invoke("take_along_axis", {of_product, rows}, {{"axis", -2}});
}

// A wide matrix is a square one, and further columns that Q' turns into those of R.
Var qr(const Backward& at, size_t /*input*/) {
  expect_unique_columns(at, at.y[0], at.dy[0]);
  const Dim inner = min(at.x[0].size(-2), at.x[0].size(-1));
  const Dim further = at.x[0].size(-1) - inner;
  const Var q = core::narrow(at.y[0], -1, 0, inner);
  const Var dq = core::narrow(upstream(at, 0), -1, 0, inner);
  const Var r = core::narrow(at.y[1], -2, 0, inner);
  const Var dr = upper_triangle(core::narrow(upstream(at, 1), -2, 0, inner));
  if (further == 0) return through_thin_qr(q, r, dq, dr);
  const Var of_further = core::narrow(dr, -1, inner, further);
  const Var of_q = dq + matmul(core::narrow(at.x[0], -1, inner, further), turned(of_further));
  return core::concat(
      {through_thin_qr(q, core::narrow(r, -1, 0, inner), of_q, core::narrow(dr, -1, 0, inner)), matmul(q, of_further)},
      -1);
}

Var svd(const Backward& at, size_t /*input*/) {
  const Vars thin = invoke_all(at.x[0].builder(), "svd", at.x, {{"with_vectors", true}});
  const bool has_vectors = at.y.size() > 1;
  const Var& s = thin[0];
  const Var u = has_vectors ? core::narrow(at.y[1], -1, 0, s.size(-1)) : thin[1];
  const Var v = has_vectors ? core::narrow(at.y[2], -1, 0, s.size(-1)) : thin[2];
  Var of_values = matmul(u * expand(upstream(at, 0), -2), turned(v));
  if (!has_vectors || (!at.dy[1] && !at.dy[2])) return of_values;
  for (const size_t side : {1, 2}) expect_unique_columns(at, at.y[side], at.dy[side]);
  const Var du = core::narrow(upstream(at, 1), -1, 0, s.size(-1));
  const Var dv = core::narrow(upstream(at, 2), -1, 0, s.size(-1));
  const Var left = matmul(turned(u), du);
  const Var right = matmul(turned(v), dv);
  const Var rotation =
      compute("rotation", {left - turned(left), right - turned(right), expand(s, -1), expand(s, -2)}, [](Terms& t) {
        const Expr gap = t[3] * t[3] - t[2] * t[2];
        return select(gap == 0, 0, (t[0] * t[3] + t[2] * t[1]) / gap);
      });
  Var total = of_values + matmul(matmul(u, rotation), turned(v));
  if (u.size(-2) > s.size(-1)) total = total + outside_span(u, du, s, v);
  if (v.size(-2) > s.size(-1)) total = total + turned(outside_span(v, dv, s, u));
  return total;
}

Var eigh(const Backward& at, size_t /*input*/) {
  const Vars whole = at.y.size() > 1 ? at.y : invoke_all(at.x[0].builder(), "eigh", at.x, {{"with_vectors", true}});
  const Var& w = whole[0];
  const Var& v = whole[1];
  Var scaled = v * expand(upstream(at, 0), -2);
  if (at.y.size() > 1 && at.dy[1]) {
    const Var overlap = matmul(turned(v), at.dy[1]);
    const Var rotation = compute("rotation", {overlap - turned(overlap), expand(w, -1), expand(w, -2)},
                                 [](Terms& t) { return select(t[2] == t[1], 0, t[0] / (2 * (t[2] - t[1]))); });
    scaled = scaled + matmul(v, rotation);
  }
  return matmul(scaled, turned(v));
}

// The root of [[a', g], [0, a']] holds the solution of Sylvester's equation for the gradient.
Var sqrtm(const Backward& at, size_t /*input*/) {
  const Var a = turned(at.x[0]);
  const Var blocks = core::concat({core::concat({a, at.dy[0]}, -1), core::concat({zeros_like(a), a}, -1)}, -2);
  return core::narrow(core::narrow(invoke("sqrtm", {blocks}), -2, 0, a.size(-1)), -1, a.size(-1), a.size(-1));
}

}  // namespace ndg::core::rules
