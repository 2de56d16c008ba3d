#pragma once

#include <map>

#include "ir/graph.h"

namespace ndg::core {

// Adds the nodes that take gradients back through a graph. It needs no dtypes or shapes, so what it adds is traced,
// optimised and differentiated like any other node.
class ReverseMode {
 public:
  // The gradients of the sources in `in_blocks` are block-sparse where they can be.
  ReverseMode(Graph& graph, const ValueIds& sources, ValueIds in_blocks = {});

  // Describes a node of a loop's body that may select from its first input. It holds the own_positions of that input.
  // After the run, if a gradient reached the node, it also holds the positions and the gradients of the piece, for the
  // loop to stack.
  struct Lookup {
    ValueId own_positions;
    ValueIds piece{};
  };
  // The node is named by its first output.
  Lookup& add_lookup(ValueId output, ValueId own_positions) { return lookups_[output] = {own_positions}; }

  // Adds to the gradient at a value. An absent one adds nothing.
  void seed(ValueId value, ValueId gradient);
  void run();

  // These two are for after the run. The first is absent, or may turn out to be none, if nothing reached the value.
  ValueId gradient(ValueId value);
  ValueId gradient_or_zeros(ValueId value);

  ValueId add_node(const OpDecl& op, const ValueIds& inputs, const NamedAttributes& attributes = {});
  void name_nodes(std::string name) { name_ = std::move(name); }

 private:
  void reverse_op(const Node& node);
  void add_gradient_node(const Node& node, const std::vector<bool>& wanted, bool gives_blocks);
  ValueIds add_node_in_pieces(const ValueIds& sources, Node backward, ValueId own_positions);
  void add_piece(ValueId value, const ValueIds& piece);
  void scatter_pieces(ValueId value);
  void reverse_branch(const Node& node);
  Node without_invariants(Node loop);
  void reverse_loop(const Node& node);
  ValueIds add_node(Node node, size_t outputs);
  ValueIds varying(const ValueIds& values) const;

  Graph& graph_;
  ValueIds in_blocks_;
  std::vector<bool> varies_;
  std::vector<ValueIds> parts_;
  std::vector<size_t> readers_;
  std::map<ValueId, ValueIds> pieces_;  // These are the positions and gradients that are not yet among the parts.
  std::map<ValueId, Lookup> lookups_;
  std::string name_;
};

}  // namespace ndg::core
