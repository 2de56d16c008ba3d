// Any expression op on sparse matrices. Its formula runs once on the stored entries, and once on the zero that stands
// for all the others.
#include <algorithm>

#include "helpers/sparse/row_totals.h"
#include "ops/sparse/rules.h"
#include "ops/sparse/support.h"

namespace ndg::core::sparse_rules {
namespace {

// As in SciPy, an absent entry times or divided by anything stays absent, though that be infinite or NaN.
bool plainly_keeps_zeros(const Program& program, const Values& inputs) {
  std::vector<bool> is_zero;
  for (const Instruction& each : program.instructions) {
    const auto at = [&](size_t source) -> bool { return is_zero[each.sources.at(source)]; };
    is_zero.push_back([&] {
      switch (each.primitive) {
        case Primitive::Input: return inputs[each.immediate].is_sparse();
        case Primitive::Literal:
        case Primitive::Parameter: return each.immediate == 0;
        case Primitive::Cast:
        case Primitive::Negate:
        case Primitive::Absolute: return at(0);
        case Primitive::Multiply:
        case Primitive::And: return at(0) || at(1);
        case Primitive::Divide: return at(0) && !at(1);
        case Primitive::Add:
        case Primitive::Subtract: return at(0) && at(1);
        case Primitive::Choose: return at(2) && (at(0) || at(1));
        default: return false;
      }
    }());
  }
  return std::ranges::all_of(program.outputs, [&](int output) { return is_zero[output]; });
}

// Returns the formula's values where every sparse input is 0. They have size 1 along an axis that no array varies on.
std::vector<NDArray> background(const ArrayMath& on, const Program& program, const Values& inputs) {
  std::vector<NDArray> operands;
  Dims shape = {1, 1};
  for (const Value& input : inputs) {
    operands.push_back(input.is_dense() ? sparse::unstretched(input.dense())
                                        : on.full(input.is_present() ? input.dtype() : DType::Bool, {}, 0));
    shape = broadcast(shape, to_dims(operands.back().shape()));
  }
  return on.run(program, to_shape(shape), operands);
}

// The formula is evaluated at zero, unless the arrays' elements would then decide the kind of the result.
bool keeps_zeros(const Program& program, const Values& inputs) {
  if (plainly_keeps_zeros(program, inputs)) return true;
  const auto is_number = [](const Value& each) {
    return !each.is_dense() || sparse::unstretched(each.dense()).count() == 1;
  };
  const auto is_zero = [](const NDArray& number) { return scalars_of(number).front().to_double() == 0; };
  return std::ranges::all_of(inputs, is_number) &&
         std::ranges::all_of(background(ArrayMath(Device::cpu()), program, inputs), is_zero);
}

// Holds the inputs, of which the sparse ones have been given the same entries.
class Aligned {
 public:
  Aligned(const ArrayMath& on, Values given, bool keeps_blocks) : inputs(std::move(given)), on_(on) {
    std::vector<SparseMatrix> matrices;
    for (const Value& input : inputs) {
      if (input.is_sparse()) matrices.push_back(input.sparse());
    }
    SparseFormat format = matrices.front().format;
    if (!keeps_blocks || std::ranges::count(matrices, format, &SparseMatrix::format) < std::ssize(matrices))
      format = format.compressed();
    for (SparseMatrix& matrix : matrices) matrix = sparse::converted(on, matrix, format);
    matrices = sparse::on_common_pattern(on, matrices);
    for (auto next = matrices.begin(); Value& input : inputs) {
      if (input.is_sparse()) input = *next++;
    }
  }

  const SparseMatrix& pattern() const { return std::ranges::find_if(inputs, &Value::is_sparse)->sparse(); }

  std::vector<NDArray> at_entries(const Program& program) const {
    std::vector<NDArray> operands;
    for (const Value& input : inputs) {
      operands.push_back(input.is_sparse()  ? input.sparse().values
                         : input.is_dense() ? sparse::at_entries(on_, input.dense(), pattern())
                                            : on_.full(DType::Bool, {}, 0));
    }
    return on_.run(program, pattern().values.shape(), operands);
  }

  Values inputs;

 private:
  const ArrayMath& on_;
};

Program giving(Program program, std::vector<int> outputs) {
  program.outputs = std::move(outputs);
  program.reduced_axes.reset();
  return pruned(program);
}

// Each reduction is computed, and becomes one more input. Returns nothing if a result that is not a row's would be
// dense.
std::optional<Values> reduce_rows(const SparseCall& at, const Loop& loop, const Values& inputs) {
  const ArrayMath on(at.device);
  const AxisSet axes = loop.program.reduced_axes;
  const Shape shape = to_shape(loop.shape);
  const Shape row_shape = {axes[0] ? 1 : shape[0], axes[1] ? 1 : shape[1]};
  const auto is_even_along_rows = [&](const Value& each) {
    return !each.is_dense() ||
           broadcast(to_dims(sparse::unstretched(each.dense()).shape()), to_dims(row_shape)) == to_dims(row_shape);
  };
  if (!(axes[0] || axes[1]) || !std::ranges::all_of(inputs, is_even_along_rows)) return std::nullopt;

  Aligned operands(on, inputs, false);
  const sparse::RowTotals totals(on, operands.pattern(), axes);
  Program program = loop.program;
  for (Instruction& each : program.instructions) {
    if (each.domain() != Domain::Reduction) continue;
    const Program term = giving(program, {each.sources[0]});
    operands.inputs.emplace_back(
        totals.of(each, operands.at_entries(term)[0], background(on, term, operands.inputs)[0]));
    each = {.primitive = Primitive::Input, .dtype = each.dtype, .immediate = operands.inputs.size() - 1};
  }
  const std::vector<bool> is_row_value = loop.program.row_values();
  Values results;
  for (const int output : program.outputs) {
    const Program rest = giving(program, {output});
    if (is_row_value[output]) {
      const NDArray values = background(on, rest, operands.inputs)[0];
      results.emplace_back(sparse::shaped(values, to_shape(loop.outputs[results.size()].shape)));
    } else if (plainly_keeps_zeros(rest, operands.inputs)) {
      results.emplace_back(sparse::converted(on, operands.pattern().with_values(operands.at_entries(rest)[0]),
                                             std::ranges::find_if(inputs, &Value::is_sparse)->sparse().format));
    } else {
      return std::nullopt;
    }
  }
  return results;
}

std::optional<Values> map_entries(const SparseCall& at, const Loop& loop, const Values& inputs) {
  if (!keeps_zeros(loop.program, inputs)) return std::nullopt;
  const ArrayMath on(at.device);
  const Aligned operands(on, inputs, true);
  const bool is_merged = std::ranges::count_if(inputs, &Value::is_sparse) > 1;
  Values results;
  for (const NDArray& values : operands.at_entries(loop.program)) {
    const SparseMatrix result = operands.pattern().with_values(values);
    results.emplace_back(is_merged ? sparse::without_zeros(on, result) : result);
  }
  return results;
}

}  // namespace

Values expression(const SparseCall& at) {
  const ArrayMath on(at.device);
  const Loop loop = trace_expression(at.call);
  const Shape shape = to_shape(loop.shape);
  // One row or column that is stretched over the others is no larger as an array than one of theirs.
  Values inputs = at.inputs;
  for (Value& input : inputs) {
    if (input.is_sparse() && input.shape() != shape && std::ranges::min(input.shape()) == 1)
      input = as_dense(on, input);
  }
  const auto spans = [&](const Value& each) { return !each.is_sparse() || each.shape() == shape; };
  const bool depends_on_position = loop.program.uses(Primitive::Position) || loop.program.uses(Domain::Random);
  if (!depends_on_position && std::ranges::any_of(inputs, &Value::is_sparse) && std::ranges::all_of(inputs, spans)) {
    if (auto results = (loop.program.uses(Domain::Reduction) ? reduce_rows : map_entries)(at, loop, inputs))
      return *std::move(results);
  }
  const auto is_whole_array = [&](const Value& each) {
    return each.is_dense() && sparse::unstretched(each.dense()).count() == element_count(shape);
  };
  if (element_count(shape) > 0 && std::ranges::none_of(inputs, is_whole_array))
    refuse_sparse(at, depends_on_position ? "the formula needs every element" : "the result would be dense");
  for (Value& input : inputs) {
    if (input.is_sparse()) input = as_dense(on, input);
  }
  return at.run(at.call.op(), inputs, at.call);
}

}  // namespace ndg::core::sparse_rules
