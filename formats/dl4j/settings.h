// This reads the objects of DL4J's configuration.json, in the forms of all its versions.
#pragma once

#include "graph/training/fields.h"
#include "libnd4j/array/dtype.h"
#include "libnd4j/array/shape.h"

namespace ndg::core::dl4j {

// Fails for text that is not JSON, or is past the limits.
Json parse_configuration(std::string_view text);

// Returns the dtype that a configuration names, or else float32.
DType declared_dtype(Json& configuration);

// Settings refer to an object, which must outlive them. A key that is null or "NaN" counts as absent.
class Settings {
 public:
  explicit Settings(Json& object);
  // The object has the key "@class". Up to 1.0.0-alpha it was wrapped instead, as in {"dense": {...}}.
  static Settings of_class(Json& object);

  // This is the whole name that the file gives.
  const std::string& class_name() const { return class_name_; }
  // This is the name of one of DL4J's own classes, without its package and in lower case. It is empty for any other.
  const std::string& kind() const { return kind_; }
  Json& json() const { return *object_; }

  bool has(const std::string& key) const;
  Json& at(const std::string& key) const;
  Json& list(const std::string& key) const;
  Settings object(const std::string& key) const;
  Settings instance(const std::string& key) const;
  double number(const std::string& key, std::optional<double> otherwise = {}) const;
  int64_t integer(const std::string& key, std::optional<int64_t> otherwise = {}) const;
  int64_t size(const std::string& key) const;  // A size is 1 or more.
  bool flag(const std::string& key, bool otherwise) const;
  std::string text(const std::string& key, std::optional<std::string> otherwise = {}) const;
  std::vector<std::string> names(const std::string& key) const;
  // An absent list is empty, and a single number is a list of one.
  Axes integers(const std::string& key) const;
  // Returns the first `count` elements of a list, which are `least` or more.
  Axes sizes(const std::string& key, size_t count, int64_t least, std::optional<int64_t> otherwise = {}) const;
  // Reads any of the keys by which a class gives its data format.
  bool channels_last() const;

 private:
  Json* object_;
  std::string class_name_;
  std::string kind_;
};

}  // namespace ndg::core::dl4j
