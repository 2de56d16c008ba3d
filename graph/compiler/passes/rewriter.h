#pragma once

#include <map>

#include "graph/compiler/passes/pipeline.h"
#include "ops/core/handles.h"

namespace ndg::core {

// A pass asks this about a typed graph, and changes the graph through it. A match replaces the last node of a pattern,
// and the others go once nothing reads them.
class Rewriter {
 public:
  Rewriter(Graph& graph, const PassContext& context);

  // Shows each node to `match`, and then finishes.
  void apply(const std::function<void(Rewriter&, const Node&)>& match);
  // Puts the added nodes into the graph and prunes it. The rewriter cannot be used afterwards.
  void finish();

  const CompileOptions& options() const { return context_.options; }
  // Returns the dtype in which the back end keeps the operands of a matmul that is declared in this one.
  DType storage_type(DType declared) const;
  Type type(ValueId id) const { return graph_.values[id].type(); }
  InputTypes types(const ValueIds& ids) const;
  // Tells whether the back end has a kernel for such a call.
  bool supports(ops::Handle op, InputTypes inputs, const NamedAttributes& attributes) const;

  // These give null, or nothing, where the value is not as asked. An op with an attribute for its second operand counts
  // only if it has no second input.
  const Node* producer(ValueId id) const;
  const Node* producer(ValueId id, ops::Handle op) const;
  const Node* only_reader(ValueId id) const;
  const NDArray* constant(ValueId id) const;
  // This one asks for a constant whose elements are all one number.
  std::optional<double> number(ValueId id) const;
  int readers(ValueId id) const { return static_cast<size_t>(id) < reads_.size() ? reads_[id] : 1; }

  // Sees a value as factor x, through multiplications and divisions by numbers of moderate size. Regrouping larger or
  // smaller ones would change where a result overflows.
  struct Multiple {
    ValueId x;
    double factor = 1;
  };
  Multiple without_factor(ValueId id, ValueId no_further_than = kAbsent) const;
  // Returns the half that a float32 value was cast from, or else the value.
  ValueId before_widening(ValueId id) const;

  void replace(const Node& node, ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes = {});
  void set_input(const Node& node, size_t input, ValueId id) { graph_.nodes[index_of(node)].inputs[input] = id; }
  // Stops counting a node as a reader, since a later one has taken over its work.
  void retire(const Node& node);
  void name_after(const Node& node, const Node& namesake);
  ValueId add_constant(const NDArray& array);
  // Adds a node of an op that is no composite before another. With constant inputs, it gives a constant.
  ValueId add_before(const Node& node, ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes = {});
  // Adds a node whose result is of a known type, and never folds it.
  ValueId add_before(const Node& node, ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes,
                     const Type& result);
  ValueIds add_before_all(const Node& node, ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes,
                          const Types& results);

 private:
  size_t index_of(const Node& node) const { return &node - graph_.nodes.data(); }

  Graph& graph_;
  PassContext context_;
  std::vector<const Node*> producers_;
  std::vector<const Node*> last_readers_;
  std::vector<int> reads_;
  std::multimap<size_t, Node> added_;
};

NamedAttributes named_attributes(const Node& node);

// Tells whether a node reshapes or broadcasts a value to the shape that it has. Two inputs have symbols of their own
// for a size that they share, so gradients and attention have many such nodes.
bool keeps_shape(const Graph& graph, const Node& node);

// Tells whether two numbers differ by no more than a few roundings in a dtype's compute type.
bool is_near(double value, double expected, DType dtype);

}  // namespace ndg::core
