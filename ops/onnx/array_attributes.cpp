#include "ops/onnx/array_attributes.h"

#include "loops/loops.h"

namespace ndg::core::onnx {
namespace {

template <typename T>
std::vector<T> elements_in(const Attributes& attributes, std::string_view name, DType dtype) {
  if (length_of(attributes, name) == 0) return {};
  const ArrayAccess given = ArrayAccess::read(attributes.array(name));
  require(given.dtype != DType::Utf8 && (is_floating(dtype) || !is_floating(given.dtype)),
          "attribute '{}': expected {}, got {}", name, is_floating(dtype) ? "numbers" : "integers", given.dtype);
  const DenseInput dense(Device::cpu(), given, dtype);
  return {dense.as<T>(), dense.as<T>() + dense.count()};
}

}  // namespace

std::vector<int64_t> integers_in(const Attributes& attributes, std::string_view name) {
  return elements_in<int64_t>(attributes, name, DType::Int64);
}

std::vector<double> numbers_in(const Attributes& attributes, std::string_view name) {
  return elements_in<double>(attributes, name, DType::Float64);
}

// Text never leaves the host, so its address outlasts the access.
std::span<const std::string> texts_in(const Attributes& attributes, std::string_view name) {
  if (length_of(attributes, name) == 0) return {};
  const ArrayAccess given = ArrayAccess::read(attributes.array(name));
  require(given.dtype == DType::Utf8, "attribute '{}': expected strings, got {}", name, given.dtype);
  return {given.as<std::string>(), static_cast<size_t>(given.count())};
}

int64_t length_of(const Attributes& attributes, std::string_view name) {
  return attributes.has(name) ? attributes.array(name).count() : 0;
}

std::string_view first_given(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  const auto* found =
      std::ranges::find_if(names, [&](std::string_view name) { return length_of(attributes, name) > 0; });
  if (found == names.end())
    found = std::ranges::find_if(names, [&](std::string_view name) { return attributes.has(name); });
  require(found != names.end(), "expected one of the attributes {}", fmt::join(names.begin(), names.end(), ", "));
  return *found;
}

Var constant_of(Builder& builder, const Attributes& attributes, std::string_view name) {
  return flat(builder.constant(attributes.array(name)));
}

}  // namespace ndg::core::onnx
