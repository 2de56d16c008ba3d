#include "formats/dl4j/json_array.h"

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "formats/nd4j_array.h"
#include "graph/eager/dispatch.h"

namespace ndg::core::dl4j {
namespace {

std::string from_base64(std::string text) {
  namespace iterators = boost::archive::iterators;
  using Decoder = iterators::transform_width<iterators::binary_from_base64<std::string::const_iterator>, 8, 6>;
  std::erase_if(text, [](char letter) { return letter == '\r' || letter == '\n'; });
  require(text.size() % 4 == 0, "expected Base64 in groups of 4 letters, got {}", text.size());
  try {
    return {Decoder(text.cbegin()), Decoder(text.cend())};
  } catch (const iterators::dataflow_exception&) {
    fail(Status::BadFile, "expected Base64, got {}", excerpt(Json(text)));
  }
}

NDArray numbers_in(const Json& list, const Shape& shape) {
  std::vector<Scalar> numbers;
  for (const Json& each : list) {
    require(each.is_number(), "expected a number, got {}", excerpt(each));
    numbers.emplace_back(each.get<double>());
  }
  check_shape(to_dims(shape));
  require(element_count(shape) == std::ssize(numbers), "expected {} numbers for the shape {}, got {}",
          element_count(shape), shape, numbers.size());
  return array_of_scalars(numbers, DType::Float64, shape);
}

}  // namespace

// Older versions write a vector as a list, and any other array as Nd4j.write's bytes in Base64.
NDArray read_json_array(Json& json) {
  if (json.is_array()) return numbers_in(json, {static_cast<int64_t>(json.size())});
  if (json.is_string() || Settings(json).has("array")) {
    const std::string text = json.is_string() ? json.get<std::string>() : Settings(json).text("array");
    return copy_of(read_nd4j_array(from_base64(text)), DType::Float64, Device::cpu());
  }
  const Settings array(json);
  if (!array.has("dataBuffer")) return numbers_in(array.list("data"), array.integers("shape"));
  Axes shape = array.integers("shapeField");
  if (array.text("orderingField", "c") == "c") return numbers_in(array.list("dataBuffer"), shape);
  std::ranges::reverse(shape);
  Axes order = all_axes(std::ssize(shape));
  std::ranges::reverse(order);
  return in_c_order(numbers_in(array.list("dataBuffer"), shape).permute(order));
}

}  // namespace ndg::core::dl4j
