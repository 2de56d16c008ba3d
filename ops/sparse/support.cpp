#include "ops/sparse/support.h"

#include "helpers/sparse/matmul.h"
#include "ops/registry.h"

namespace ndg::core {

Value run_named(const SparseCall& at, std::string_view op, const Values& inputs, const NamedAttributes& attributes) {
  const OpDecl& declaration = Registry::get().at(op);
  return at.run(declaration, inputs, Attributes(declaration.attribute_specs, attributes)).front();
}

Type result_type(const SparseCall& at) {
  if (const auto* kernel = std::get_if<KernelBody>(&at.call.op().body)) return kernel->infer(at.call).front();
  if (const auto* view = std::get_if<ViewBody>(&at.call.op().body)) return view->infer(at.call).front();
  Builder builder;
  Vars inputs;
  for (const Value& input : at.inputs) inputs.push_back(input.is_present() ? builder.input(type_of(input)) : Var());
  return builder.call(at.call.op(), inputs, at.call).front().type();
}

void refuse_sparse(const SparseCall& at, std::string_view reason) {
  const size_t first = std::ranges::find_if(at.inputs, &Value::is_sparse) - at.inputs.begin();
  fail(Status::Unsupported, "{}: expected an array, got a sparse matrix: {}. to_dense converts one",
       at.call.input_name(first), reason);
}

NDArray as_dense(const ArrayMath& on, const Value& value) {
  return value.is_sparse() ? sparse::to_dense(on, value.sparse()) : value.dense();
}

SparseMatrix as_sparse(const ArrayMath& on, const Value& value, SparseFormat format) {
  return value.is_sparse() ? sparse::converted(on, value.sparse(), format)
                           : sparse::from_dense(on, value.dense(), format);
}

SparseMatrix product_in_blocks(const ArrayMath& on, const Value& a, const Value& b) {
  if (a.is_sparse()) return sparse::multiply_into_blocks(on, a.sparse(), b.dense());
  return sparse::multiply_into_blocks(on, b.sparse().transposed(), a.dense().permute({1, 0})).transposed();
}

}  // namespace ndg::core
