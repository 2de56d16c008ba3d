#include "ir/attributes.h"

#include <algorithm>
#include <ranges>

#include "libnd4j/error.h"
#include "loops/loops.h"

namespace ndg::core {
namespace {

// Lists of axes, sizes and paddings are short. A longer input is data in the wrong place.
constexpr int64_t kLongestList = 1 << 16;

std::optional<Dim> as_integer(const AttributeValue& value) {
  switch (value.type()) {
    case AttributeType::Flag: return value.as<bool>() ? 1 : 0;
    case AttributeType::Integer: return value.as<Dim>();
    case AttributeType::Number:
      return value.as<Scalar>().fits(DType::Int64) ? std::optional<Dim>(value.as<Scalar>().to_int64()) : std::nullopt;
    case AttributeType::Integers:
      return value.as<Dims>().size() == 1 ? std::optional(value.as<Dims>()[0]) : std::nullopt;
    default: return std::nullopt;
  }
}

std::vector<Scalar> elements_of(const NDArray& array) {
  const DType wide = is_floating(array.dtype())       ? DType::Float64
                     : array.dtype() == DType::UInt64 ? DType::UInt64
                                                      : DType::Int64;
  const ArrayGuard guard = ArrayGuard::read(array);
  const Staged staged(Device::cpu(), guard, wide);
  const int64_t count = array.count();
  if (wide == DType::Float64) return {staged.as<double>(), staged.as<double>() + count};
  if (wide == DType::UInt64) return {staged.as<uint64_t>(), staged.as<uint64_t>() + count};
  return {staged.as<int64_t>(), staged.as<int64_t>() + count};
}

}  // namespace

std::string_view format_as(AttributeType type) {
  constexpr std::array<std::string_view, 7> kNames = {"nothing",     "bool",  "int", "number",
                                                      "list of int", "dtype", "text"};
  return kNames.at(static_cast<size_t>(type));
}

std::optional<AttributeValue> AttributeValue::converted_to(AttributeType wanted) const {
  if (type() == wanted || type() == AttributeType::Unset) return *this;
  if (type() == AttributeType::Text && wanted == AttributeType::DType) return dtype_from_name(as<std::string>());
  const std::optional<Dim> integer = as_integer(*this);
  if (!integer) return std::nullopt;
  switch (wanted) {
    case AttributeType::Flag: return *integer != 0;
    case AttributeType::Integer: return *integer;
    case AttributeType::Number: return Scalar(integer->value());
    case AttributeType::Integers: return Dims{*integer};
    case AttributeType::DType: return dtype_from_number(integer->value());
    default: return std::nullopt;
  }
}

std::string AttributeValue::describe() const {
  switch (type()) {
    case AttributeType::Flag: return fmt::to_string(as<bool>());
    case AttributeType::Integer: return fmt::to_string(as<Dim>().current());
    case AttributeType::Number:
      return as<Scalar>().is_floating() ? fmt::format("{:#}", as<Scalar>().to_double()) : format_as(as<Scalar>());
    case AttributeType::Integers: return fmt::format("{}", as<Dims>());
    case AttributeType::DType: return std::string(format_as(as<DType>()));
    case AttributeType::Text: return fmt::format("{:?}", as<std::string>());
    default: return "none";
  }
}

AttributeSpec AttributeSpec::optional() && {
  may_be_unset = true;
  return std::move(*this);
}

AttributeSpec AttributeSpec::or_input(int position) && {
  input = position;
  return std::move(*this);
}

AttributeSpec AttributeSpec::at(Nd4jPosition position) && {
  positions.push_back(position);
  return std::move(*this);
}

Attributes::Attributes(std::span<const AttributeSpec> specs, const NamedAttributes& named) : specs_(specs) {
  for (const auto& [name, value] : named) set(index_of(name), value);
}

size_t Attributes::index_of(std::string_view name) const {
  const auto spec = std::ranges::find(specs_, name, &AttributeSpec::name);
  if (spec == specs_.end()) {
    fail(Status::InvalidArgument, "unknown attribute '{}'; the attributes are [{}]", name,
         fmt::join(specs_ | std::views::transform(&AttributeSpec::name), ", "));
  }
  return spec - specs_.begin();
}

void Attributes::set(size_t index, const AttributeValue& value) {
  const AttributeSpec& spec = specs_[index];
  std::optional<AttributeValue> converted = value.converted_to(spec.type);
  if (!converted)
    fail(Status::InvalidArgument, "attribute '{}': expected {}, got {}", spec.name, spec.type, value.describe());
  if (converted->type() == AttributeType::Unset) return;
  for (size_t i = values_.size(); i < specs_.size(); ++i) values_.push_back(specs_[i].default_value);
  values_[index] = *std::move(converted);
}

void Attributes::read(size_t index, const NDArray& input) {
  const AttributeSpec& spec = specs_[index];
  const bool is_list = spec.type == AttributeType::Integers;
  require(input.dtype() != DType::Utf8 && (is_list ? input.count() <= kLongestList : input.count() == 1),
          "input '{}': expected {}, got {}", spec.name, spec.type, type_of(input));
  const std::vector<Scalar> elements = elements_of(input);
  if (!is_list) return set(index, elements[0]);
  Dims integers;
  for (const Scalar& element : elements) {
    require(element.fits(DType::Int64), "input '{}': expected whole numbers, got {}", spec.name, element);
    integers.emplace_back(element.to_int64());
  }
  set(index, integers);
}

Attributes Attributes::bound(SizeBinding binding) const {
  Attributes numbers = *this;
  for (AttributeValue& value : numbers.values_) {
    if (value.type() == AttributeType::Integer) value = value.as<Dim>().bound(binding);
    if (value.type() == AttributeType::Integers) value = core::bound(value.as<Dims>(), binding);
  }
  return numbers;
}

void Attributes::check_required() const {
  for (const AttributeSpec& spec : specs_) {
    if (spec.is_required()) required(spec.name);
  }
}

const AttributeValue& Attributes::get(std::string_view name) const {
  const size_t index = index_of(name);
  return values_.empty() ? specs_[index].default_value : values_[index];
}

const AttributeValue& Attributes::required(std::string_view name) const {
  const AttributeValue& value = get(name);
  require(value.type() != AttributeType::Unset, "attribute '{}' is required", name);
  return value;
}

std::string format_as(const Attributes& attributes) {
  return fmt::to_string(fmt::join(attributes.values_ | std::views::transform(&AttributeValue::describe), ","));
}

}  // namespace ndg::core
