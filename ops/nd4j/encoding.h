// The inverse of bind_nd4j: a node's inputs and attributes as ND4J's positional arguments.
#pragma once

#include "ir/graph.h"
#include "ops/nd4j/binding.h"

namespace ndg::core {

// The inputs of an encoding are the node's values. `named` and `named_inputs` hold what ND4J has no position for.
struct Nd4jEncoding : Nd4jCall {
  // Constants carry the attributes that ND4J takes only as inputs. Constant i is the input kFirstConstant - i.
  static constexpr int kFirstConstant = kAbsent - 1;
  std::vector<NDArray> constants{};
  const Graph* graph = nullptr;

  // Returns whether the encoding says all that the node does.
  bool is_whole() const;

  void add_constant(const std::string& attribute, const AttributeValue& value);
  // Moves the input that gives an attribute to this position. Returns false if there is no such input.
  bool insert_input(std::string_view attribute, size_t position);
  // Removes the absent ones of some inputs, and tells which were given.
  std::vector<bool> drop_absent(size_t first, size_t count);
};

Nd4jEncoding encode_nd4j(const Graph& graph, const Node& node);

}  // namespace ndg::core
