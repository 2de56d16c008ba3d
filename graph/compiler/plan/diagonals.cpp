#include "graph/compiler/plan/diagonals.h"

namespace ndg::core {
namespace {

// This is how much a value grows from one element of a diagonal to the next, if that is always the same.
using Slope = std::optional<int64_t>;

// The differences of these are exact, even when they wrap.
bool is_position(DType dtype) { return dtype == DType::Int64 || dtype == DType::Int32; }

Slope slope_of_input(const NDArray& input, const Shape& loop) {
  constexpr double kMaxPosition = 1 << 24;
  const size_t rank = loop.size();
  Strides strides = broadcast_strides(input.shape(), input.strides(), loop);
  if (strides[rank - 2] == -strides[rank - 1]) return 0;
  if (strides[rank - 2] != 0 && strides[rank - 1] != 0) return std::nullopt;
  Shape distinct = loop;
  for (size_t axis = 0; axis < rank; ++axis) distinct[axis] = strides[axis] != 0 ? loop[axis] : 1;
  const int64_t length = distinct[rank - 2] * distinct[rank - 1];
  const auto elements = scalars_of(input.view(distinct, strides));
  const double step = elements[1].to_double() - elements[0].to_double();
  if (step != 0 && !is_position(input.dtype())) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    const double element = elements[i].to_double();
    if (!(std::abs(element) <= kMaxPosition) || (i % length > 0 && element - elements[i - 1].to_double() != step))
      return std::nullopt;
  }
  return static_cast<int64_t>(step);
}

bool is_constant_along_diagonals(const Program& program, const Values& inputs, const Shape& loop) {
  const uint64_t row_axis = uint64_t{1} << (loop.size() - 2);
  std::vector<int64_t> slopes;
  const auto slope_of = [&](const Instruction& each) -> Slope {
    const auto argument = [&](size_t i) { return slopes[each.sources.at(i)]; };
    if (each.primitive == Primitive::Input) return slope_of_input(inputs[each.immediate].dense(), loop);
    if (each.primitive == Primitive::Position) {
      const uint64_t axes = each.immediate & (4 * row_axis - 1);
      return axes == row_axis || axes == 2 * row_axis ? Slope(1) : std::nullopt;
    }
    if (std::ranges::all_of(each.arguments(), [&](int source) { return slopes[source] == 0; })) return 0;
    if (each.domain() == Domain::Comparison) return argument(0) == argument(1) ? Slope(0) : std::nullopt;
    if (!is_position(each.dtype)) return std::nullopt;
    switch (each.primitive) {
      case Primitive::Add: return argument(0) + argument(1);
      case Primitive::Subtract: return argument(0) - argument(1);
      case Primitive::Negate: return -argument(0);
      case Primitive::Cast: return argument(0);
      default: return std::nullopt;
    }
  };
  for (const Instruction& each : program.instructions) {
    const Slope slope = slope_of(each);
    if (!slope) return false;
    slopes.push_back(*slope);
  }
  return std::ranges::all_of(program.outputs, [&](int output) { return slopes[output] == 0; });
}

}  // namespace

bool fold_along_diagonals(Planner& planner, const Loop& loop) {
  // Smaller matrices are cheap to fold whole.
  constexpr int64_t kMinSize = 32;
  const Shape shape = to_shape(loop.shape);
  const size_t rank = shape.size();
  const Values inputs = planner.stored_arrays(loop_inputs(planner.node()));
  if (rank < 2 || std::min(shape[rank - 2], shape[rank - 1]) < kMinSize || element_count(shape) == 0 ||
      loop.program.uses(Domain::Reduction) || !is_constant_along_diagonals(loop.program, inputs, shape))
    return false;

  // The results are broadcast along the axes of the batch on which no input varies.
  const auto strides_of = [&](const NDArray& array) {
    return broadcast_strides(array.shape(), array.strides(), shape);
  };
  Shape distinct = shape;
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    const auto varies = [&](const Value& input) { return input.is_present() && strides_of(input.dense())[axis] != 0; };
    if (std::ranges::none_of(inputs, varies)) distinct[axis] = 1;
  }
  Shape stored(distinct.begin(), distinct.end() - 1);
  stored.back() += shape.back() - 1;
  Strides strides = c_strides(stored);
  strides.back() = -1;
  strides.push_back(1);
  Values outputs;
  for (const Type& type : loop.outputs)
    outputs.emplace_back(NDArray(type.dtype, stored).view(distinct, strides, shape[rank - 2] - 1));

  // The first row and the first column meet every diagonal.
  for (const size_t axis : {rank - 2, rank - 1}) {
    Shape edge = distinct;
    edge[axis] = 1;
    std::vector<ArrayAccess> accesses;
    Views from;
    Views to;
    for (const Value& input : inputs)
      from.push_back(input.is_present()
                         ? accesses.emplace_back(ArrayAccess::read(input.dense().view(edge, strides_of(input.dense()))))
                         : View());
    for (const Value& output : outputs)
      to.push_back(accesses.emplace_back(ArrayAccess::write(output.dense().view(edge, strides))));
    run_program(loop.program, {Device::cpu(), edge, {from.data(), from.size()}, {to.data(), to.size()}});
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    planner.set_output(i, outputs[i].dense().view(shape, strides_of(outputs[i].dense())));
  return true;
}

}  // namespace ndg::core
