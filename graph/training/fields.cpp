#include "graph/training/fields.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "libnd4j/array/scalar.h"

namespace ndg::core {

std::string excerpt(const Json& value) {
  return fmt::format("{:.60}", value.dump(-1, ' ', true, Json::error_handler_t::replace));
}

Fields::Fields(Json& object, Origin origin) : object_(object), origin_(origin) {
  require(object.is_object(), "expected an object, got {}", excerpt(object));
}

size_t Fields::choose_class(std::string_view package, std::span<const std::string_view> names,
                            std::string_view suffix) {
  Json& given = at("@class");
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string with_suffix = fmt::format("{}{}", names[i], suffix);
    const std::string whole = fmt::format("org.nd4j.linalg.{}.{}", package, with_suffix);
    if (given != names[i] && given != with_suffix && given != whole) continue;
    given = whole;
    return i;
  }
  fail(Status::InvalidArgument, "@class: expected one of {}, got {}", fmt::join(names, ", "), excerpt(given));
}

bool Fields::has(const std::string& key) {
  read_.insert(key);
  return object_.contains(key) && !object_[key].is_null() && object_[key] != "NaN";
}

bool Fields::takes_default(const std::string& key) {
  return !has(key) && (origin_ == Origin::File || !object_.contains(key));
}

Json& Fields::at(const std::string& key) {
  require(has(key) || object_.contains(key), "{} is missing", key);
  return object_[key];
}

double Fields::number(const std::string& key, std::optional<double> otherwise) {
  if (takes_default(key) && otherwise) object_[key] = *otherwise;
  require(at(key).is_number(), "{}: expected a number, got {}", key, excerpt(at(key)));
  return at(key);
}

double Fields::positive(const std::string& key, std::optional<double> otherwise) {
  const double value = number(key, otherwise);
  require(value > 0, "{}: expected a number above 0, got {}", key, value);
  return value;
}

int64_t Fields::count(const std::string& key, std::optional<int64_t> otherwise) {
  if (!has(key) && otherwise) object_[key] = *otherwise;
  const Scalar value = number(key);
  require(value.fits(DType::Int32) && value.to_int64() >= 0, "{}: expected a whole number from 0 up to 2^31, got {}",
          key, value);
  return object_[key] = value.to_int64();
}

bool Fields::flag(const std::string& key, bool otherwise) {
  if (takes_default(key)) object_[key] = otherwise;
  require(at(key).is_boolean(), "{}: expected true or false, got {}", key, excerpt(at(key)));
  return at(key);
}

std::vector<std::string> Fields::names(const std::string& key) {
  if (!has(key)) return {};
  const Json& list = at(key);
  require(list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string)),
          "{}: expected a list of names, got {}", key, excerpt(list));
  return list;
}

void Fields::refuse_unread() const {
  if (origin_ == Origin::File) return;
  for (const auto& [key, value] : object_.items()) {
    require(read_.contains(key) || value.is_null(), "unknown key {:?}; the keys are {}", key, fmt::join(read_, ", "));
  }
}

}  // namespace ndg::core
