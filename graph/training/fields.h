// This reads the objects of a training configuration, which are in ND4J's JSON.
#pragma once

#include <set>

#include "libnd4j/error.h"
#include "libnd4j/json.h"

namespace ndg::core {

using Json = nlohmann::ordered_json;

// A file may come from any version of ND4J, and so hold more than is read. All that a user gives must take effect.
enum class Origin : uint8_t { File, User };

// Reading also completes the object: a default is written into it, and so is the whole name of its class.
class Fields {
 public:
  Fields(Json& object, Origin origin);

  Origin origin() const { return origin_; }

  // Returns the index of the object's class among some in a Java package. Each may be named without the package and
  // suffix.
  size_t choose_class(std::string_view package, std::span<const std::string_view> names, std::string_view suffix = {});

  // Null, and ND4J's "NaN", are unset.
  bool has(const std::string& key);
  Json& at(const std::string& key);
  double number(const std::string& key, std::optional<double> otherwise = {});
  double positive(const std::string& key, std::optional<double> otherwise = {});
  int64_t count(const std::string& key, std::optional<int64_t> otherwise = {});
  bool flag(const std::string& key, bool otherwise);
  std::vector<std::string> names(const std::string& key);

  // A misspelt key would otherwise be silently ignored.
  void refuse_unread() const;

 private:
  // A user's null is no way to ask for the default.
  bool takes_default(const std::string& key);

  Json& object_;
  Origin origin_;
  std::set<std::string> read_;
};

template <typename Read>
auto within(std::string_view key, const Read& read) {
  return with_context([&] { return key; }, read);
}

// This is for an error message.
std::string excerpt(const Json& value);

}  // namespace ndg::core
