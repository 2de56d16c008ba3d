#include "ir/terms.h"

#include "ir/op_decl.h"

namespace ndg::core {

Terms::Terms(Formula& formula, const Call& call, Source source)
    : formula_(formula), source_(std::move(source)), inputs_(call.input_count()) {
  for (size_t i = 0; i < inputs_; ++i) {
    if (call.has_input(i)) shape_ = broadcast(shape_, call.input(i).shape);
  }
}

void Terms::stretch_to(const Dims& shape) {
  check_shape(shape);
  shape_ = broadcast(shape_, shape);
}

void Terms::reduce_over(AxisSet axes, bool keep_dims) {
  formula_.reduce_over(axes);
  reduced_ = axes;
  keep_dims_ = keep_dims;
}

Dim Terms::row_length() const {
  Dim length = 1;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (reduced_[axis]) length = length * shape_[axis];
  }
  return length;
}

Exprs Terms::evaluate(const Program& program) {
  if (program.uses(Domain::Reduction)) reduce_over(program.reduced_axes);
  const std::vector<Expr> values = formula_.copy(program, [&](size_t input, DType) { return source_(input); });
  Exprs outputs;
  for (const int output : program.outputs) outputs.push_back(values[output]);
  return outputs;
}

Loop Terms::finish(const Exprs& outputs) const {
  Loop loop{.program = formula_.finish(outputs), .shape = shape_, .outputs = {}, .own_draw = own_draw_};
  Dims row_shape;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (!reduced_[axis] || keep_dims_) row_shape.push_back(reduced_[axis] ? 1 : shape_[axis]);
  }
  const std::vector<bool> is_row_value = loop.program.row_values();
  for (int output : loop.program.outputs) {
    loop.outputs.push_back({loop.program.instructions[output].dtype, is_row_value[output] ? row_shape : shape_});
  }
  return loop;
}

Loop trace_expression(const Call& call) {
  Formula formula;
  Terms terms(formula, call, [&](size_t input) { return formula.input(input, call.input(input).dtype); });
  return terms.finish(std::get<ExpressionBody>(call.op().body).write(terms, call));
}

}  // namespace ndg::core
