// The ops that make sparse matrices, take them apart, and choose the form of a result.
#include "helpers/sparse/construction.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/sparse/rules.h"
#include "ops/sparse/support.h"

namespace ndg::core {
namespace {

SparseFormat format_of(const SparseCall& at) { return SparseFormat::parse(at.call.text("format")); }

Values from_parts(const SparseCall& at) {
  const std::optional<NDArray> offsets = at[2].is_present() ? std::optional(at[2].dense()) : std::nullopt;
  return {sparse::from_parts(format_of(at), at.call.integers("shape"), at[0].dense(), at[1].dense(), offsets)
              .with_home(at.device)};
}

Values from_coordinates(const SparseCall& at) {
  return {sparse::from_coordinates(ArrayMath(at.device), format_of(at), at.call.integers("shape"), at[0].dense(),
                                   at[1].dense(), at[2].dense())};
}

const SparseMatrix& first_matrix(const SparseCall& at) {
  require(at[0].is_sparse(), "input 'x': expected a sparse matrix, got an array, which to_sparse converts");
  return at.inputs[0].sparse();
}

Values with_values(const SparseCall& at) {
  const SparseMatrix& x = first_matrix(at);
  at.call.expect_shape(1, to_dims(x.values.shape()));
  return {x.with_values(ArrayMath(at.device).copy(at[1].dense(), at[1].dtype()))};
}

Expr scaled_sum(Terms& x, const Call& call) {
  call.expect_broadcast_to(0, call.input(1).shape);
  const Expr scaled = cast(x[0], call.common_dtype()) * call.parameter("alpha");
  return call.number("beta") == 0 ? scaled : scaled + cast(x[1], call.common_dtype()) * call.parameter("beta");
}

Values scale_and_add(const SparseCall& at) {
  const ArrayMath on(at.device);
  const Shape shape = to_shape(result_type(at).shape);
  if (at[1].is_dense()) return at.run(at.call.op(), {as_dense(on, at[0]), at[1]}, at.call);
  const Value stretched =
      at[0].shape() == shape ? at[0] : run_named(at, "broadcast_to", {as_dense(on, at[0])}, {{"shape", shape}});
  const Values inputs = {as_sparse(on, stretched, at[1].sparse().format),
                         at.call.number("beta") == 0 ? run_named(at, "zeros_as", {at[1]}) : at[1]};
  return sparse_rules::expression({at.call, inputs, at.device, at.run});
}

NamedAttributes factors_of(const Call& call) { return {{"alpha", call.get("alpha")}, {"beta", call.get("beta")}}; }

Var scaled_product(const Inputs& x, const Call& call) {
  for (size_t i = 0; i < 3; ++i) call.expect_rank(i, 2);
  const Var product = matmul(call.flag("transpose_a") ? transpose_matrices(x[0]) : x[0],
                             call.flag("transpose_b") ? transpose_matrices(x[1]) : x[1]);
  call.expect_shape(2, product.shape());
  return invoke("scale_and_add", {product, x[2]}, factors_of(call));
}

Values multiply_and_add(const SparseCall& at) {
  result_type(at);
  const Value a = at.call.flag("transpose_a") ? run_named(at, "permute", {at[0]}) : at[0];
  const Value b = at.call.flag("transpose_b") ? run_named(at, "permute", {at[1]}) : at[1];
  const Value product = at[2].is_sparse() && a.is_sparse() != b.is_sparse()
                            ? product_in_blocks(ArrayMath(at.device), a, b)
                            : run_named(at, "matrix_product", {a, b});
  return {run_named(at, "scale_and_add", {product, at[2]}, factors_of(at.call))};
}

void declare_conversions(Registry& registry) {
  const AttributeSpec format = attr::text("format", "csr");
  constexpr TypeSet kInteger = TypeSet::Integer;
  registry
      .declare("sparse_matrix",
               "A sparse matrix from copies of its parts. The format is csr or csc, with offsets; or block_row or "
               "block_column, whose values have a row for each of the indices.")
      .inputs({"values", {"indices", kInteger}, optional("offsets", kInteger)})
      .attributes({attr::integers("shape"), format})
      .only_sparse(from_parts);
  registry.declare("sparse_from_coordinates", "A sparse matrix of some entries. Those at one position are added.")
      .inputs({"values", {"rows", kInteger}, {"columns", kInteger}})
      .attributes({attr::integers("shape"), format})
      .only_sparse(from_coordinates);
  registry.declare("to_sparse", "A matrix of any kind, in a sparse format.")
      .inputs({"x"})
      .attributes({format})
      .only_sparse([](const SparseCall& at) { return Values{as_sparse(ArrayMath(at.device), at[0], format_of(at))}; });
  registry.declare("to_dense", "A copy of x as an array, though it be a sparse matrix.")
      .inputs({"x"})
      .expression([](Terms& x, const Call&) { return x[0]; })
      .on_sparse([](const SparseCall& at) { return Values{as_dense(ArrayMath(at.device), at[0])}; })
      .sample({SampleInput{{5, 12}}});
  registry.declare("sparse_values", "A copy of the values that a sparse matrix stores.")
      .inputs({"x"})
      .only_sparse([](const SparseCall& at) {
        return Values{ArrayMath(at.device).copy(first_matrix(at).values, at[0].dtype())};
      });
  registry
      .declare("with_sparse_values",
               "A sparse matrix with other values, of any dtype, at the positions of those it stores.")
      .inputs({"x", "values"})
      .only_sparse(with_values);
}

}  // namespace

void declare_sparse(Registry& registry) {
  declare_conversions(registry);
  const SampleInput sums{{5, 7}};
  registry
      .declare(
          "scale_and_add",
          "alpha a + beta c, dense or in a sparse format as c is. a broadcasts to c, which is not read if beta is 0.")
      .inputs({"a", "c"})
      .attributes({attr::number("alpha", 1), attr::number("beta", 1)})
      .expression(scaled_sum)
      .on_sparse(scale_and_add)
      .sample({SampleInput{{5, 1}}, sums}, {{"alpha", 2}, {"beta", 3}});
  registry
      .declare("multiply_and_add", "scale_and_add of the product of two matrices, either of which may be transposed.")
      .inputs({"a", "b", "c"})
      .attributes(
          {attr::flag("transpose_a"), attr::flag("transpose_b"), attr::number("alpha", 1), attr::number("beta", 1)})
      .composite(scaled_product)
      .on_sparse(multiply_and_add)
      .sample({SampleInput{{5, 12}}, SampleInput{{7, 12}}, sums}, {{"transpose_b", true}, {"alpha", 2}});
}

}  // namespace ndg::core
