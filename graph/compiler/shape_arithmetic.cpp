#include "graph/compiler/shape_arithmetic.h"

#include <map>
#include <numeric>

#include "graph/eager/dispatch.h"

namespace ndg::core {
namespace {

using Arguments = std::array<Dim, 3>;
using Function = std::optional<Dim> (*)(const Arguments&);

Dim truth(bool condition) { return condition ? 1 : 0; }

// Dims divide by rounding down, so only where every kind of division agrees with that.
std::optional<Dim> quotient(const Arguments& x) {
  return x[0] >= 0 && x[1] > 0 ? std::optional(x[0] / x[1]) : std::nullopt;
}

std::optional<Dim> remainder(const Arguments& x) {
  const std::optional<Dim> times = quotient(x);
  return times ? std::optional(x[0] - *times * x[1]) : std::nullopt;
}

Function find_function(const std::string& op) {
  using Result = std::optional<Dim>;
  static const auto& functions = *new std::map<std::string_view, Function>{
      {"abs", [](const Arguments& x) -> Result { return max(x[0], 0 - x[0]); }},
      {"add", [](const Arguments& x) -> Result { return x[0] + x[1]; }},
      {"boolean_and", [](const Arguments& x) -> Result { return truth(x[0] != 0 && x[1] != 0); }},
      {"boolean_not", [](const Arguments& x) -> Result { return truth(x[0] == 0); }},
      {"boolean_or", [](const Arguments& x) -> Result { return truth(x[0] != 0 || x[1] != 0); }},
      {"cast", [](const Arguments& x) -> Result { return x[0]; }},
      {"divide", quotient},
      {"equals", [](const Arguments& x) -> Result { return truth(x[0] == x[1]); }},
      {"floordiv", quotient},
      {"floormod", remainder},
      {"fmod", remainder},
      {"greater", [](const Arguments& x) -> Result { return truth(x[0] > x[1]); }},
      {"greater_equal", [](const Arguments& x) -> Result { return truth(x[0] >= x[1]); }},
      {"less", [](const Arguments& x) -> Result { return truth(x[0] < x[1]); }},
      {"less_equal", [](const Arguments& x) -> Result { return truth(x[0] <= x[1]); }},
      {"maximum", [](const Arguments& x) -> Result { return max(x[0], x[1]); }},
      {"minimum", [](const Arguments& x) -> Result { return min(x[0], x[1]); }},
      {"multiply", [](const Arguments& x) -> Result { return x[0] * x[1]; }},
      {"neg", [](const Arguments& x) -> Result { return 0 - x[0]; }},
      {"subtract", [](const Arguments& x) -> Result { return x[0] - x[1]; }},
      {"where_broadcast", [](const Arguments& x) -> Result { return x[0] != 0 ? x[1] : x[2]; }},
  };
  const auto found = functions.find(op);
  return found != functions.end() ? found->second : nullptr;
}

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
  Dims all;
  Values arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape numbers(inputs[i].size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(all));
    const bool is_indices = call.op().name == "take" && i == 1;
    arrays.emplace_back(array_of(is_indices ? to_shape(inputs[i]) : numbers, call.input(i).shape));
    all = joined(all, inputs[i]);
  }
  Dims result;
  for (const Scalar& number :
       scalars_of(run_op(call.op(), arrays, with_guarded_sizes(call), {.device = Device::cpu()}).front().dense()))
    result.push_back(all[number.to_int64()]);
  return result;
}

std::optional<Dims> mapped(Function function, const Call& call, const std::vector<Dims>& inputs, const Shape& shape) {
  std::vector<Strides> strides;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape own = to_shape(call.input(i).shape);
    strides.push_back(broadcast_strides(own, c_strides(own), shape));
  }
  Dims result;
  for (int64_t place = 0; place < element_count(shape); ++place) {
    Arguments arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      int64_t offset = 0;
      for (int64_t axis = std::ssize(shape) - 1, rest = place; axis >= 0; rest /= shape[axis--])
        offset += rest % shape[axis] * strides[i][axis];
      arguments.at(i) = inputs[i][offset];
    }
    const std::optional<Dim> element = function(arguments);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Dims> unchecked(const Call& call, const std::vector<Dims>& inputs, const Type& result) {
  const std::string& op = call.op().name;
  if (op == "integer_list") return call.sizes("values");
  if (op == "reshape" || op == "contiguous") return inputs[0];
  if (call.op().behaviour == Behaviour::View || op == "concat" || op == "take") return moved(call, inputs);
  if (op == "reduce_prod" && product(result.shape) == 1) return Dims{product(inputs[0])};
  const Function function = find_function(op);
  return function != nullptr ? mapped(function, call, inputs, to_shape(result.shape)) : std::nullopt;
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
      if (result.dtype == DType::Bool) element = truth(element != 0);
      if (result.dtype == DType::Int32 && (element < INT32_MIN || element > INT32_MAX)) return std::nullopt;
    }
    return elements;
  } catch (const Error&) {
    // The op itself will wrap around, or report the error, if its result is needed.
    return std::nullopt;
  }
}

}  // namespace ndg::core
