// Reading the objects of a training configuration, which are in ND4J's JSON.
#pragma once

#include <set>

#include "libnd4j/error.h"
#include "libnd4j/json.h"

namespace ndg::core {

using Json = nlohmann::ordered_json;

// It also completes the object: a default is written into it, and so is the whole name of its class.
class Fields {
 public:
  explicit Fields(Json& object);

  // The place of the object's class among some in a Java package. Each may be named without the package and suffix.
  size_t choose_class(std::string_view package, std::span<const std::string_view> names, std::string_view suffix = {});

  // Null, and ND4J's "NaN", are unset.
  bool has(const std::string& key);
  Json& at(const std::string& key);
  double number(const std::string& key, std::optional<double> otherwise = {});
  double positive(const std::string& key, std::optional<double> otherwise = {});
  int64_t count(const std::string& key, std::optional<int64_t> otherwise = {});
  bool flag(const std::string& key, bool otherwise);
  std::vector<std::string> names(const std::string& key);

  // A misspelt key would otherwise be silently ignored. What ND4J itself wrote may have more keys than are read.
  void refuse_unread() const;

 private:
  Json& object_;
  std::set<std::string> read_;
  bool is_from_nd4j_ = false;
};

template <typename Read>
auto within(std::string_view key, const Read& read) {
  return with_context([&] { return key; }, read);
}

// For a message.
std::string excerpt(const Json& value);

}  // namespace ndg::core
