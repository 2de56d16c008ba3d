// This is one ONNX node, with the function that it may be in accounted for.
#pragma once

#include <map>

#include "formats/onnx/messages.h"
#include "formats/onnx/tensors.h"
#include "ir/graph.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::onnx {

using SavedAttributes = std::map<std::string_view, const ndg_onnx_Attribute*>;

struct SavedNode {
  // `arguments` are the attributes of the call to the function that holds the node.
  SavedNode(const ndg_onnx_Node* node, const SavedAttributes& arguments);

  std::string_view op;
  std::string_view domain;  // ONNX's own domain is empty.
  std::string_view overload;
  std::string name;  // A node with no name takes its first output's.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  SavedAttributes attributes;

  bool is(std::string_view standard_op) const { return domain.empty() && op == standard_op; }
  // Returns the name of the op in the dialect, which starts with any domain.
  std::string full_name() const;
  const ndg_onnx_Graph* graph(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, int64_t otherwise) const;
  // Returns element `index` of a list, or 0 if there is none.
  int64_t integer_at(std::string_view attribute, size_t index) const;
};

std::string_view standard_as_empty(std::string_view domain);

// Returns the value of a Constant node.
NDArray read_constant(const SavedNode& saved, ModelFiles& model);

// Returns a node of the dialect. Inputs that stand for attributes are operands too, so all keep ONNX's positions.
Node bind_node(const SavedNode& saved, const OpDecl& op, const ValueIds& inputs, int64_t opset, ModelFiles& model);
// Tells a node of the dialect which of its inputs stand for attributes.
void bind_attribute_inputs(Node& node);

}  // namespace ndg::core::onnx
