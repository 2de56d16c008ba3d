#include "graph/compiler/shape_arithmetic.h"

#include <numeric>

#include "graph/eager/dispatch.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

NDArray array_of(const Shape& numbers, const Dims& shape) {
  const NDArray array(DType::Int64, to_shape(shape));
  std::ranges::copy(numbers, ArrayAccess::write(array).as<int64_t>());
  return array;
}

Attributes with_guarded_sizes(const Call& call) {
  Attributes numbers = call;
  for (size_t i = 0; i < call.specs().size(); ++i) {
    const AttributeValue& value = call.get(call.specs()[i].name);
    if (value.type() == AttributeType::Integer) numbers.set(i, value.as<Dim>().value());
    if (value.type() == AttributeType::Integers) numbers.set(i, to_shape(value.as<Dims>()));
  }
  return numbers;
}

// An op that only moves elements is run on their numbers.
Dims moved(const Call& call, const std::vector<Dims>& inputs) {
  const std::vector<InputSpec>& specs = call.op().input_specs;
  Dims all;
  Values arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape numbers(inputs[i].size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(all));
    const bool is_indices = specs[std::min(i, specs.size() - 1)].types == TypeSet::Integer;
    arrays.emplace_back(array_of(is_indices ? to_shape(inputs[i]) : numbers, call.input(i).shape));
    all = joined(all, inputs[i]);
  }
  Dims result;
  for (const Scalar& number :
       scalars_of(run_op(call.op(), arrays, with_guarded_sizes(call), {.device = Device::cpu()}).front().dense()))
    result.push_back(all[number.to_int64()]);
  return result;
}

std::optional<Dims> mapped(SizeRule rule, const Call& call, const std::vector<Dims>& inputs, const Shape& shape) {
  std::vector<Strides> strides;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape own = to_shape(call.input(i).shape);
    strides.push_back(broadcast_strides(own, c_strides(own), shape));
  }
  Dims result;
  for (int64_t index = 0; index < element_count(shape); ++index) {
    std::array<Dim, 3> arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      int64_t offset = 0;
      for (int64_t axis = std::ssize(shape) - 1, rest = index; axis >= 0; rest /= shape[axis--])
        offset += rest % shape[axis] * strides[i][axis];
      arguments.at(i) = inputs[i][offset];
    }
    const std::optional<Dim> element = rule(arguments);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Dims> unchecked(const Call& call, const std::vector<Dims>& inputs, const Type& result) {
  const OpDecl& op = call.op();
  if (op.handle == ops::integer_list) return call.sizes("values");
  if (op.handle == ops::reshape || op.handle == ops::contiguous) return inputs[0];
  if (op.traits.moves_data) return moved(call, inputs);
  if (op.handle == ops::reduce_prod && product(result.shape) == 1) return Dims{product(inputs[0])};
  return op.traits.on_sizes != nullptr ? mapped(op.traits.on_sizes, call, inputs, to_shape(result.shape))
                                       : std::nullopt;
}

}  // namespace

bool may_hold_sizes(const Type& type) {
  constexpr int64_t kMaxElements = 2 * kMaxRank;
  Shape shape;
  for (const Dim& size : type.shape) shape.push_back(size.current());
  return (type.dtype == DType::Int64 || type.dtype == DType::Int32 || type.dtype == DType::Bool) &&
         element_count(shape) <= kMaxElements;
}

std::optional<Dims> evaluate_sizes(const Call& call, const std::vector<Dims>& inputs, const Type& result) {
  try {
    std::optional<Dims> elements = unchecked(call, inputs, result);
    if (!elements) return std::nullopt;
    for (Dim& element : *elements) {
      if (result.dtype == DType::Bool) element = element != 0 ? 1 : 0;
      if (result.dtype == DType::Int32 && (element < INT32_MIN || element > INT32_MAX)) return std::nullopt;
    }
    return elements;
  } catch (const Error&) {
    // The op itself will wrap around, or report the error, if its result is needed.
    return std::nullopt;
  }
}

}  // namespace ndg::core
