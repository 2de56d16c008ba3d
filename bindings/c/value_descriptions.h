// Describes a graph's values for the typed calls of the C interface, and for the JSON descriptions.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ndgraph/ndgraph.h"

namespace ndg::core {

// A description owns the strings that an ndg_value_info points to.
struct ValueDescription {
  std::string name{};
  std::optional<DType> dtype{};
  std::optional<Shape> shape{};
  std::vector<std::string> size_names{};  // Each axis has an entry, which is empty for a fixed size.
  ndg_value_kind kind = NDG_TENSOR;
  bool is_optional = false;
  std::optional<DType> key_dtype{};
};

using ValueGroups = std::map<ndg_value_group, std::vector<ValueDescription>>;

ValueDescription description_of(const ValueInfo& value);

}  // namespace ndg::core
