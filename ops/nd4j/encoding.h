// The inverse of bind_nd4j: a node's inputs and attributes as ND4J's positional arguments.
#pragma once

#include "ir/graph.h"
#include "ops/nd4j/binding.h"

namespace ndg::core {

// Its inputs are the node's values. `named` and `named_inputs` hold what has found no place.
struct Nd4jEncoding : Nd4jCall {
  // For the attributes that ND4J takes only as inputs. Constant i is the input kFirstConstant - i.
  static constexpr int kFirstConstant = kAbsent - 1;
  std::vector<NDArray> constants{};
  const Graph* graph = nullptr;

  // Whether it says all that the node does.
  bool is_whole() const;

  void add_constant(const std::string& attribute, const AttributeValue& value);
  // False unless an input gives that attribute.
  bool insert_input(std::string_view attribute, size_t position);
  // Removes the absent ones of some inputs, and tells which were given.
  std::vector<bool> drop_absent(size_t first, size_t count);
};

Nd4jEncoding encode_nd4j(const Graph& graph, const Node& node);

}  // namespace ndg::core
