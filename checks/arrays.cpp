#include "checks/arrays.h"

#include <cmath>
#include <cstring>
#include <random>

#include "graph/eager/dispatch.h"
#include "loops/loops.h"

namespace ndg::core::checks {
namespace {

// A type that is narrower than its compute type errs mostly in its own rounding, so it is allowed about five ulps.
double tolerance_of(DType dtype) {
  if (dtype != compute_type(dtype)) return std::ldexp(5.12, -info_of(dtype).mantissa_bits);
  return dtype == DType::Float64 ? 1e-12 : 1e-5;
}

NDArray packed(const NDArray& array, DType dtype) { return copy_of(array, dtype, Device::cpu()); }

bool are_identical(const NDArray& actual, const NDArray& expected) {
  const ArrayAccess left = ArrayAccess::read(packed(actual, actual.dtype()));
  const ArrayAccess right = ArrayAccess::read(packed(expected, expected.dtype()));
  if (left.dtype == DType::Utf8)
    return std::equal(left.as<std::string>(), left.as<std::string>() + left.count(), right.as<std::string>());
  return std::memcmp(left.data, right.data, left.count() * size_of(left.dtype)) == 0;
}

}  // namespace

std::string_view format_as(Layout layout) {
  constexpr std::array<std::string_view, 5> kNames = {"C order", "Fortran order", "permuted", "sliced", "reversed"};
  return kNames.at(static_cast<size_t>(layout));
}

NDArray array_of(DType dtype, const Shape& shape, std::vector<double> elements) {
  require(std::ssize(elements) == element_count(shape), "{} elements do not fill {}", elements.size(), shape);
  NDArray array(dtype, shape);
  const ArrayAccess access = ArrayAccess::write(array);
  if (dtype == DType::Utf8) {
    std::ranges::transform(elements, access.as<std::string>(),
                           [](double number) { return fmt::format("{:31}", number); });
  } else {
    copy(Device::cpu(), {reinterpret_cast<std::byte*>(elements.data()), DType::Float64, shape, c_strides(shape)},
         access);
  }
  return array;
}

NDArray random_array(DType dtype, const Shape& shape, double low, double high, unsigned seed) {
  std::mt19937 generator(seed);
  std::vector<double> elements(element_count(shape));
  for (double& element : elements) {
    element = low + (high - low) * std::generate_canonical<double, 53>(generator);
    if (!is_floating(dtype)) element = std::floor(element);
  }
  return array_of(dtype, shape, std::move(elements));
}

NDArray laid_out(const NDArray& array, Layout layout) {
  const Shape shape = array.shape();
  Axes order = all_axes(array.rank());
  if (layout == Layout::Fortran) std::ranges::reverse(order);
  if (layout == Layout::Permuted && array.rank() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  if (layout == Layout::Permuted && array.rank() == 2) std::swap(order[0], order[1]);

  Shape outer = shape;
  for (int64_t& size : outer) size = layout == Layout::Sliced ? 2 * size + 1 : size;
  NDArray result(array.dtype(), outer, Device::cpu(), order);
  assign(array_of(array.dtype(), {}, {1}), result, Device::cpu());

  Strides strides = result.strides();
  int64_t shift = 0;
  for (size_t axis = 0; axis < shape.size() && (layout == Layout::Sliced || layout == Layout::Reversed); ++axis) {
    shift += strides[axis] * (layout == Layout::Sliced ? 1 : shape[axis] - 1);
    strides[axis] *= layout == Layout::Sliced ? 2 : -1;
  }
  result = result.view(shape, strides, shift);
  assign(array, result, Device::cpu());
  return result;
}

NDArray whole_buffer(const NDArray& array) {
  const auto* start = BufferAccess(array.buffer(), Device::cpu(), Access::Read).data();
  const int64_t width = size_of(array.dtype());
  return array.view({static_cast<int64_t>(array.buffer()->bytes()) / width}, {1},
                    (start - ArrayAccess::read(array).data) / width);
}

std::vector<double> elements_of(const NDArray& array) {
  const ArrayAccess access = ArrayAccess::read(packed(array, DType::Float64));
  return {access.as<double>(), access.as<double>() + access.count()};
}

std::optional<std::string> difference(const NDArray& actual, const NDArray& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape())
    return fmt::format("expected {}, got {}", type_of(expected), type_of(actual));
  if (are_identical(actual, expected)) return std::nullopt;
  if (actual.dtype() == DType::Utf8) return "the strings differ";
  const std::vector<double> left = elements_of(actual);
  const std::vector<double> right = elements_of(expected);
  if (!is_floating(actual.dtype()))
    return fmt::format("expected {:.300}, got {:.300}", fmt::to_string(right), fmt::to_string(left));
  double max_magnitude = 0.1;
  for (const double element : right)
    max_magnitude = std::isfinite(element) ? std::max(max_magnitude, std::abs(element)) : max_magnitude;
  for (size_t i = 0; i < left.size(); ++i) {
    const bool same = left[i] == right[i] || (std::isnan(left[i]) && std::isnan(right[i]));
    if (!same && !(std::abs(left[i] - right[i]) <= tolerance_of(actual.dtype()) * max_magnitude))
      return fmt::format("element {} of {}: expected {}, got {}", i, type_of(actual), right[i], left[i]);
  }
  return std::nullopt;
}

}  // namespace ndg::core::checks
