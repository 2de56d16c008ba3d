// An op's named and typed attributes: how they are declared, and their values in one call.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/type.h"
#include "libnd4j/array/scalar.h"
#include "loops/formula.h"

namespace ndg::core {

// These are in the order of AttributeValue's alternatives.
enum class AttributeType : uint8_t { Unset, Flag, Integer, Number, Integers, DType, Text, Numbers, Array };
std::string_view format_as(AttributeType type);

// Holds a tensor, or a long list of numbers or strings, such as a forest's thresholds or a vocabulary. All copies of an
// attribute share one of these.
class ArrayAttribute {
 public:
  // The array is dense and in C order, and nothing writes to it.
  explicit ArrayAttribute(NDArray array);

  const NDArray& array() const { return array_; }
  // No other ArrayAttribute of the process has this number, even after this one is gone.
  uint64_t serial() const { return serial_; }

  // Returns what make() gave on the first call, so that an op builds its hash table or its trees once for each node.
  template <typename Make>
  const auto& prepared(const Make& make) const {
    using Prepared = decltype(make());
    return *static_cast<const Prepared*>(find_or_prepare([&] { return std::make_shared<const Prepared>(make()); }));
  }

 private:
  const void* find_or_prepare(const std::function<std::shared_ptr<const void>()>& make) const;

  NDArray array_;
  uint64_t serial_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const void> prepared_;
};
using SharedArray = std::shared_ptr<const ArrayAttribute>;

class AttributeValue {
 public:
  AttributeValue() = default;
  template <std::integral T>
  AttributeValue(T integer) : value_(Dim(integer)) {}
  AttributeValue(bool flag) : value_(flag) {}
  AttributeValue(Dim integer) : value_(integer) {}
  AttributeValue(double number) : value_(Scalar(number)) {}
  AttributeValue(Scalar number) : value_(number) {}
  AttributeValue(Dims integers) : value_(std::move(integers)) {}
  AttributeValue(const Axes& integers) : value_(to_dims(integers)) {}
  AttributeValue(std::vector<double> numbers) : value_(std::move(numbers)) {}
  AttributeValue(DType dtype) : value_(dtype) {}
  AttributeValue(std::string text) : value_(std::move(text)) {}
  AttributeValue(const char* text) : value_(std::string(text)) {}
  AttributeValue(const NDArray& array) : value_(std::make_shared<const ArrayAttribute>(array)) {}

  AttributeType type() const { return static_cast<AttributeType>(value_.index()); }
  template <typename T>
  const T& as() const {
    return std::get<T>(value_);
  }
  // Returns the same value as another type, if nothing is lost: 1 is a flag, a number and a list, and "int8" is a
  // dtype.
  std::optional<AttributeValue> converted_to(AttributeType wanted) const;

  std::string describe() const;
  // Two keys are equal only if the values are equal for every shape.
  std::string key() const;

 private:
  std::variant<std::monostate, bool, Dim, Scalar, Dims, DType, std::string, std::vector<double>, SharedArray> value_;
};

using NamedAttributes = std::vector<std::pair<std::string, AttributeValue>>;

// Says where ND4J's positional convention keeps an attribute.
struct Nd4jPosition {
  enum class List : uint8_t { IArgs, TArgs, BArgs, DArgs };
  static constexpr int kRest = -1;

  List list;
  int first;
  int count = 1;
};

struct AttributeSpec {
  std::string name;
  AttributeType type;
  AttributeValue default_value{};
  bool may_be_unset = false;
  std::vector<Nd4jPosition> positions{};  // The first position that a call fills is used.
  int input = -1;
  bool takes_any_text = false;  // Other text attributes choose among a few words.

  bool is_required() const { return default_value.type() == AttributeType::Unset && !may_be_unset; }

  AttributeSpec optional() &&;
  AttributeSpec iarg(int position) && { return std::move(*this).at({Nd4jPosition::List::IArgs, position}); }
  AttributeSpec targ(int position) && { return std::move(*this).at({Nd4jPosition::List::TArgs, position}); }
  AttributeSpec barg(int position) && { return std::move(*this).at({Nd4jPosition::List::BArgs, position}); }
  AttributeSpec darg(int position) && { return std::move(*this).at({Nd4jPosition::List::DArgs, position}); }
  AttributeSpec iargs(int first = 0, int count = Nd4jPosition::kRest) && {
    return std::move(*this).at({Nd4jPosition::List::IArgs, first, count});
  }
  // An input at this position gives the value instead. This is how an op names the inputs whose values decide its
  // shapes: they are read before it runs, and its bodies see only the attribute.
  AttributeSpec or_input(int position) &&;

 private:
  AttributeSpec at(Nd4jPosition position) &&;
};

// With no default, an attribute is required unless it is made optional().
namespace attr {
inline AttributeSpec flag(std::string name, bool value = false) {
  return {std::move(name), AttributeType::Flag, value};
}
inline AttributeSpec any_text(std::string name, AttributeValue value = {}) {
  return {
      .name = std::move(name), .type = AttributeType::Text, .default_value = std::move(value), .takes_any_text = true};
}
inline AttributeSpec integer(std::string name, AttributeValue value = {}) {
  return {std::move(name), AttributeType::Integer, std::move(value)};
}
inline AttributeSpec number(std::string name, AttributeValue value = {}) {
  return {std::move(name), AttributeType::Number, std::move(value)};
}
inline AttributeSpec integers(std::string name, AttributeValue value = {}) {
  return {std::move(name), AttributeType::Integers, std::move(value)};
}
inline AttributeSpec numbers(std::string name, AttributeValue value = {}) {
  return {std::move(name), AttributeType::Numbers, std::move(value)};
}
inline AttributeSpec dtype(std::string name, AttributeValue value = {}) {
  return {std::move(name), AttributeType::DType, std::move(value)};
}
inline AttributeSpec text(std::string name, AttributeValue value = {}) {
  return {std::move(name), AttributeType::Text, std::move(value)};
}
inline AttributeSpec array(std::string name) { return {std::move(name), AttributeType::Array}; }
}  // namespace attr

class Attributes {
 public:
  Attributes() = default;
  // Starts from the defaults, and then sets `named`. The specs must outlive this object.
  explicit Attributes(std::span<const AttributeSpec> specs, const NamedAttributes& named = {});

  size_t index_of(std::string_view name) const;
  void set(size_t index, const AttributeValue& value);
  // Sets an attribute from the elements of an input, and so waits for that input's device.
  void read(size_t index, const NDArray& input);
  Attributes bound(SizeBinding binding) const;
  void check_required() const;

  bool has(std::string_view name) const { return get(name).type() != AttributeType::Unset; }
  const AttributeValue& get(std::string_view name) const;
  bool flag(std::string_view name) const { return typed<bool>(name); }
  const Dim& size(std::string_view name) const { return typed<Dim>(name); }
  int64_t integer(std::string_view name) const { return size(name).value(); }
  const Dims& sizes(std::string_view name) const { return typed<Dims>(name); }
  Axes integers(std::string_view name) const { return to_shape(sizes(name)); }
  Scalar scalar(std::string_view name) const;
  // Returns a number that is whole. Unlike scalar(), it records no guard if the number is a size.
  std::optional<Dim> whole_number(std::string_view name) const;
  const std::vector<double>& numbers(std::string_view name) const { return typed<std::vector<double>>(name); }
  double number(std::string_view name) const { return scalar(name).to_double(); }
  Expr parameter(std::string_view name) const { return Expr::parameter(scalar(name)); }
  DType dtype(std::string_view name) const { return typed<DType>(name); }
  DType dtype_or(std::string_view name, DType otherwise) const { return has(name) ? dtype(name) : otherwise; }
  const std::string& text(std::string_view name) const { return typed<std::string>(name); }
  const ArrayAttribute& shared_array(std::string_view name) const { return *typed<SharedArray>(name); }
  const NDArray& array(std::string_view name) const { return shared_array(name).array(); }
  bool holds_arrays() const;

  // Returns the index of the attribute's text among those allowed.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> allowed) const;

  std::span<const AttributeSpec> specs() const { return specs_; }
  // The text is equal for equal values of the same specs, so it can be a cache key.
  friend std::string format_as(const Attributes& attributes);

 private:
  template <typename T>
  const T& typed(std::string_view name) const {
    return required(name).as<T>();
  }
  const AttributeValue& required(std::string_view name) const;

  std::span<const AttributeSpec> specs_;
  std::vector<AttributeValue> values_;  // This is empty while all the attributes have their defaults.
};

}  // namespace ndg::core
