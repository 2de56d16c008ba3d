// Linear solvers and the factorisations: LU, Cholesky, QR, SVD, eigenvectors and the matrix square root.
#include "helpers/linalg.h"
#include "ops/autodiff/rules.h"
#include "ops/families.h"
#include "ops/matrix_algebra.h"

namespace ndg::core {
namespace {

Type with_matrices(const Type& model, const Dims& sizes) {
  return {model.dtype, joined(slice(model.shape, 0, model.rank() - 2), sizes)};
}

KernelBody on_host(ShapeFunction infer, void (*run)(const Operands&, const Call&)) {
  return {.infer = std::move(infer), .run = run, .is_host_work = true};
}

Types same_square(const Call& call) {
  expect_square(call);
  return {call.input(0)};
}

Types solution_type(const Call& call) {
  expect_square(call);
  const Type& a = call.input(0);
  call.expect_rank(1, a.rank());
  call.expect_shape(1, with_matrices(a, {a.size(-1), call.input(1).size(-1)}).shape);
  return {{call.common_dtype(), call.input(1).shape}};
}

Types lu_types(const Call& call) {
  expect_square(call);
  const DType dtype = call.dtype("dtype");
  require(dtype == DType::Int32 || dtype == DType::Int64, "attribute 'dtype': expected int32 or int64, got {}", dtype);
  const Type& a = call.input(0);
  return {a, {dtype, slice(a.shape, 0, a.rank() - 1)}};
}

Types qr_types(const Call& call) {
  call.expect_rank_from(0, 2);
  const Type& a = call.input(0);
  const Dim inner = call.flag("full") ? a.size(-2) : min(a.size(-2), a.size(-1));
  return {with_matrices(a, {a.size(-2), inner}), with_matrices(a, {inner, a.size(-1)})};
}

Types svd_types(const Call& call) {
  call.expect_rank_from(0, 2);
  const Type& a = call.input(0);
  const Dim count = min(a.size(-2), a.size(-1));
  Types types = {with_matrices(a, {count})};
  for (const int64_t axis : call.flag("with_vectors") ? Axes{-2, -1} : Axes())
    types.push_back(with_matrices(a, {a.size(axis), call.flag("full") ? a.size(axis) : count}));
  return types;
}

Types symmetric_eigen_types(const Call& call) {
  expect_square(call);
  const Type& a = call.input(0);
  Types types = {with_matrices(a, {a.size(-1)})};
  if (call.flag("with_vectors")) types.push_back(a);
  return types;
}

Types eigen_types(const Call& call) {
  expect_square(call);
  const Type& a = call.input(0);
  return {with_matrices(a, {a.size(-1), 2}), with_matrices(a, {a.size(-1), a.size(-1), 2})};
}

void declare_solvers(Registry& registry) {
  const SampleInput square = well_conditioned({2, 4, 4});
  const SampleInput sides{{2, 4, 3}};
  const std::initializer_list<InputSpec> system = {{"a", TypeSet::Floating}, {"b", TypeSet::Floating}};
  registry
      .declare("solve",
               "The x for which a x = b, or with adjoint that for the transpose of a. A singular a is an error.")
      .inputs(system)
      .attributes({attr::flag("adjoint")})
      .kernel({.infer = solution_type})
      .gradient(rules::solve)
      .known_as(ops::solve)
      .sample({square, sides})
      .sample({square, sides}, {{"adjoint", true}});
  registry.declare("triangular_solve", "solve, for the lower or the upper triangle of a.")
      .inputs(system)
      .attributes({attr::flag("lower", true), attr::flag("adjoint")})
      .kernel({.infer = solution_type})
      .gradient(rules::triangular_solve)
      .known_as(ops::triangular_solve)
      .sample({square, sides})
      .sample({square, sides}, {{"lower", false}, {"adjoint", true}});
}

}  // namespace

void declare_factorizations(Registry& registry) {
  declare_solvers(registry);
  const auto declare = [&](const char* name, const char* doc) -> OpDecl& {
    return registry.declare(name, doc).inputs({{"a", TypeSet::Floating}}).sample({well_conditioned({2, 4, 4})});
  };
  const SampleInput tall{{2, 5, 3}};
  const SampleInput wide{{3, 5}};

  declare(
      "lu",
      "L and U in one matrix, without the diagonal of ones of L, and for each row of L U the row of a that it equals.")
      .attributes({attr::dtype("dtype", DType::Int32)})
      .kernel({.infer = lu_types})
      .gradient(rules::lu)
      .known_as(ops::lu)
      .sample({SampleInput{{4, 4}}});
  declare("cholesky",
          "The lower triangle L for which L L' is the mean of a and its transpose, which must be positive definite.")
      .kernel({.infer = same_square})
      .gradient(rules::cholesky)
      .known_as(ops::cholesky);
  declare("qr", "An orthogonal Q and an upper triangle R whose product is a. If full, Q is square.")
      .attributes({attr::flag("full")})
      .kernel({.infer = qr_types})
      .gradient(rules::qr)
      .known_as(ops::qr)
      .sample({tall})
      .sample({wide}, {{"full", true}});
  declare("svd",
          "The singular values, from the largest, and with_vectors U and V, for which a is U diag(s) V'. If full, both "
          "are square.")
      .attributes({attr::flag("full"), attr::flag("with_vectors")})
      .kernel({.infer = svd_types})
      .gradient(rules::svd)
      .known_as(ops::svd)
      .sample({tall}, {{"with_vectors", true}})
      .sample({wide}, {{"with_vectors", true}});
  declare("eigh",
          "The eigenvalues of the mean of a and its transpose, from the smallest, and with_vectors the eigenvectors as "
          "columns.")
      .attributes({attr::flag("with_vectors")})
      .kernel({.infer = symmetric_eigen_types})
      .gradient(rules::eigh)
      .known_as(ops::eigh)
      .sample({SampleInput{{2, 3, 3}}}, {{"with_vectors", true}});
  declare(
      "eig",
      "The eigenvalues, and the eigenvectors as columns of length 1. A last axis holds the real and imaginary parts.")
      .kernel(on_host(eigen_types, [](const Operands& on, const Call&) {
        helpers::find_eigenvectors(on.inputs[0], on.outputs[0], on.outputs[1]);
      }));
  declare("sqrtm", "The principal square root. A matrix with a negative eigenvalue has no real one, which is an error.")
      .kernel(on_host(same_square,
                      [](const Operands& on, const Call&) { helpers::find_square_root(on.inputs[0], on.outputs[0]); }))
      .gradient(rules::sqrtm);
}

}  // namespace ndg::core
