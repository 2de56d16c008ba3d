#include "ir/attributes.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "ir/suggestions.h"
#include "libnd4j/error.h"

namespace ndg::core {
namespace {

// Lists of axes, sizes and paddings are short, so a longer input is probably data that was passed by mistake.
constexpr int64_t kMaxListLength = 1 << 16;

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

// A list of numbers becomes float32, as ONNX's are.
std::optional<AttributeValue> as_array(const AttributeValue& list) {
  const auto vector_of = [](const auto& elements, DType dtype) {
    return array_of_scalars({elements.begin(), elements.end()}, dtype, {std::ssize(elements)});
  };
  if (list.type() == AttributeType::Integers) return vector_of(to_shape(list.as<Dims>()), DType::Int64);
  if (list.type() == AttributeType::Numbers) return vector_of(list.as<std::vector<double>>(), DType::Float32);
  return std::nullopt;
}

}  // namespace

ArrayAttribute::ArrayAttribute(NDArray array) : array_(std::move(array)) {
  static std::atomic<uint64_t> made;
  serial_ = ++made;
}

// The work is done outside the lock, since it may pause at the gate. If two threads do it, the first result stands.
const void* ArrayAttribute::find_or_prepare(const std::function<std::shared_ptr<const void>()>& make) const {
  if (const std::scoped_lock lock(mutex_); prepared_) return prepared_.get();
  const std::shared_ptr<const void> made = make();
  const std::scoped_lock lock(mutex_);
  if (!prepared_) prepared_ = made;
  return prepared_.get();
}

std::string_view format_as(AttributeType type) {
  constexpr std::array<std::string_view, 9> kNames = {
      "nothing", "bool", "int", "number", "list of int", "dtype", "text", "list of number", "array"};
  return kNames.at(static_cast<size_t>(type));
}

std::optional<AttributeValue> AttributeValue::converted_to(AttributeType wanted) const {
  if (type() == wanted || type() == AttributeType::Unset) return *this;
  if (type() == AttributeType::Text && wanted == AttributeType::DType) return dtype_from_name(as<std::string>());
  if (type() == AttributeType::Integers && wanted == AttributeType::Numbers) {
    const Shape integers = to_shape(as<Dims>());
    return std::vector<double>(integers.begin(), integers.end());
  }
  if (wanted == AttributeType::Array) return as_array(*this);
  const std::optional<Dim> integer = as_integer(*this);
  if (!integer) return std::nullopt;
  switch (wanted) {
    case AttributeType::Flag: return *integer != 0;
    case AttributeType::Integer: return *integer;
    case AttributeType::Number: return integer->is_fixed() ? AttributeValue(Scalar(integer->value())) : *integer;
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
    case AttributeType::Numbers: return fmt::format("{}", as<std::vector<double>>());
    case AttributeType::Array: return format_as(type_of(as<SharedArray>()->array()));
    default: return "none";
  }
}

std::string AttributeValue::key() const {
  if (type() == AttributeType::Integer) return fmt::to_string(as<Dim>().identity());
  if (type() == AttributeType::Array) return fmt::format("#{}", as<SharedArray>()->serial());
  if (type() != AttributeType::Integers) return describe();
  return fmt::to_string(fmt::join(as<Dims>() | std::views::transform(&Dim::identity), ""));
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
    Names names;
    for (const AttributeSpec& each : specs_) names.push_back(each.name);
    fail(Status::InvalidArgument, "unknown attribute '{}'; the attributes are [{}]{}", name, fmt::join(names, ", "),
         did_you_mean(suggest_argument(name, names)));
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
  if (spec.type == AttributeType::Array) return set(index, input);
  const bool is_list = spec.type == AttributeType::Integers || spec.type == AttributeType::Numbers;
  require(input.dtype() != DType::Utf8 && (is_list ? input.count() <= kMaxListLength : input.count() == 1),
          "input '{}': expected {}, got {}", spec.name, spec.type, type_of(input));
  const std::vector<Scalar> elements = scalars_of(input);
  if (!is_list) return set(index, elements[0]);
  if (spec.type == AttributeType::Numbers) {
    const auto numbers = elements | std::views::transform(&Scalar::to_double);
    return set(index, std::vector<double>(numbers.begin(), numbers.end()));
  }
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

bool Attributes::holds_arrays() const {
  return std::ranges::count(values_, AttributeType::Array, &AttributeValue::type) > 0;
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

// A number attribute that was set from a symbolic size is stored as an Integer.
Scalar Attributes::scalar(std::string_view name) const {
  const AttributeValue& value = required(name);
  return value.type() == AttributeType::Integer ? value.as<Dim>().value() : value.as<Scalar>();
}

std::optional<Dim> Attributes::whole_number(std::string_view name) const { return as_integer(required(name)); }

size_t Attributes::choice(std::string_view name, std::initializer_list<std::string_view> allowed) const {
  const auto* found = std::ranges::find(allowed, text(name));
  require(found != allowed.end(), "attribute '{}': expected one of {}, got {:?}", name,
          fmt::join(allowed.begin(), allowed.end(), ", "), text(name));
  return found - allowed.begin();
}

const AttributeValue& Attributes::required(std::string_view name) const {
  const AttributeValue& value = get(name);
  require(value.type() != AttributeType::Unset, "attribute '{}' is required", name);
  return value;
}

std::string format_as(const Attributes& attributes) {
  return fmt::to_string(fmt::join(attributes.values_ | std::views::transform(&AttributeValue::key), ","));
}

}  // namespace ndg::core
