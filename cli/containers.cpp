#include "cli/containers.h"

#include <algorithm>

#include "cli/commands.h"

namespace ndg::cli {
namespace {

std::string part_name(const std::string& name, ndg_value_kind kind, size_t part) {
  return kind == NDG_SEQUENCE ? fmt::format("{}/{}", name, part) : name + (part == 0 ? "/keys" : "/values");
}

}  // namespace

NamedArrays with_containers_in_parts(const NamedArrays& values) {
  NamedArrays arrays;
  for (const auto& [name, value] : values) {
    if (value.kind() == NDG_TENSOR) arrays.emplace_back(name, value);
    if (value.kind() == NDG_TENSOR || value.kind() == NDG_NONE) continue;
    const std::vector<Array> parts = parts_of(value);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].kind() == NDG_TENSOR) arrays.emplace_back(part_name(name, value.kind(), i), parts[i]);
    }
  }
  return arrays;
}

NamedArrays with_containers_joined(NamedArrays arrays, const std::vector<ValueInfo>& inputs) {
  for (const ValueInfo& input : inputs) {
    std::vector<Array> parts;
    while (input.kind != NDG_TENSOR) {
      const auto part =
          std::ranges::find(arrays, part_name(input.name, input.kind, parts.size()), &NamedArrays::value_type::first);
      if (part == arrays.end()) break;
      parts.push_back(part->second);
      arrays.erase(part);
    }
    if (parts.empty()) continue;
    require(input.kind == NDG_SEQUENCE || parts.size() == 2, "input '{0}': expected {0}/values beside {0}/keys",
            input.name);
    arrays.emplace_back(input.name, input.kind == NDG_SEQUENCE ? sequence_of(parts) : Array::map(parts[0], parts[1]));
  }
  return arrays;
}

}  // namespace ndg::cli
