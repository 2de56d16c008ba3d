// Include this in place of nlohmann's JSON header. That library allocates in two noexcept functions, and so ends the
// process when memory has run out. This header replaces both: the destructor, and the comparison with a literal.
#pragma once

#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

namespace ndg::core::json_internals {

template <typename Json>
bool has_members(const Json& value) noexcept {
  return value.is_structured() && !value.empty();
}

template <typename Json>
Json& last_member(Json& value) noexcept {
  if (auto* array = value.template get_ptr<typename Json::array_t*>()) return array->back();
  return std::prev(value.template get_ptr<typename Json::object_t*>()->end())->second;
}

template <typename Json>
void remove_last_member(Json& value) noexcept {
  if (auto* array = value.template get_ptr<typename Json::array_t*>()) return array->pop_back();
  auto& object = *value.template get_ptr<typename Json::object_t*>();
  if constexpr (requires { object.pop_back(); }) {
    object.pop_back();
  } else {
    object.erase(std::prev(object.end()));
  }
}

// A file may nest to any depth, so this does not recurse. It uses pointer reversal: the way back up is stored in the
// slot of each member that is entered.
template <typename Json>
void take_apart(Json& current) noexcept {
  Json above;
  while (has_members(current) || !above.is_null()) {
    if (!has_members(current)) {
      current.swap(above);
      above.swap(last_member(current));
      remove_last_member(current);
    } else if (Json& last = last_member(current); has_members(last)) {
      last.swap(above);
      above.swap(current);
    } else {
      remove_last_member(current);
    }
  }
}

template <typename Json, typename Contents>
void empty_out(nlohmann::detail::value_t type, Contents& contents) noexcept {
  if (type == Json::value_t::array && contents.array != nullptr) {
    for (Json& member : *contents.array) take_apart(member);
    contents.array->clear();
  } else if (type == Json::value_t::object && contents.object != nullptr) {
    for (auto& entry : *contents.object) take_apart(entry.second);
    contents.object->clear();
  }
}

}  // namespace ndg::core::json_internals

// NOLINTBEGIN(bugprone-exception-escape): with no members left, `destroy` allocates nothing.
template <>
inline nlohmann::json::data::~data() noexcept {
  ndg::core::json_internals::empty_out<nlohmann::json>(m_type, m_value);
  m_value.destroy(m_type);
}

template <>
inline nlohmann::ordered_json::data::~data() noexcept {
  ndg::core::json_internals::empty_out<nlohmann::ordered_json>(m_type, m_value);
  m_value.destroy(m_type);
}
// NOLINTEND(bugprone-exception-escape)

NLOHMANN_JSON_NAMESPACE_BEGIN

// These are preferred to the library's template, which makes a value of the text first.
inline bool operator==(const json& value, const char* text) {
  return value.is_string() && value.get_ref<const std::string&>() == text;
}

inline bool operator==(const ordered_json& value, const char* text) {
  return value.is_string() && value.get_ref<const std::string&>() == text;
}

NLOHMANN_JSON_NAMESPACE_END
