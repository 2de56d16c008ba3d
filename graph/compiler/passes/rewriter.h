#pragma once

#include <functional>
#include <map>

#include "graph/compiler/constants.h"
#include "graph/compiler/options.h"

namespace ndg::core {

// What a pass asks about a typed graph, and how it changes it. A match replaces the last node of a pattern, and the
// others go once nothing reads them.
class Rewriter {
 public:
  Rewriter(Graph& graph, Constants& constants, const CompileOptions& options);
  // Either ends its use. The first shows each node to `match` before that.
  void apply(const std::function<void(Rewriter&, const Node&)>& match);
  void finish();

  const CompileOptions& options() const { return options_; }
  Type type(ValueId id) const { return graph_.values[id].type(); }
  // These give null, or nothing, where the value is not as asked. An op with an attribute for its second operand counts
  // only if it has no second input.
  const Node* producer(ValueId id, std::string_view op) const;
  const Node* only_reader(ValueId id) const;
  const NDArray* constant(ValueId id) const;
  // For a constant whose elements are all one number.
  std::optional<double> number(ValueId id) const;
  int readers(ValueId id) const { return static_cast<size_t>(id) < reads_.size() ? reads_[id] : 1; }

  // value = factor x, through multiplications and divisions by numbers of moderate size. Regrouping larger or smaller
  // ones would change where a result overflows.
  struct Multiple {
    ValueId x;
    double factor = 1;
  };
  Multiple without_factor(ValueId id, ValueId no_further_than = kAbsent) const;

  void replace(const Node& node, const OpDecl& op, const ValueIds& inputs, const NamedAttributes& attributes = {});
  void replace(const Node& node, std::string_view op, const ValueIds& inputs, const NamedAttributes& attributes = {});
  // For a node whose work a later one has taken over. It is then no reader.
  void retire(const Node& node);
  void name_after(const Node& node, const Node& namesake);
  // Adds a node of an op that is no composite before another. With constant inputs, it gives a constant.
  ValueId add_before(const Node& node, std::string_view op, const ValueIds& inputs,
                     const NamedAttributes& attributes = {});
  // For a layer, which has no shape function and is never folded.
  ValueId add_before(const Node& node, const OpDecl& op, const ValueIds& inputs, const NamedAttributes& attributes,
                     const Type& result);

 private:
  size_t index_of(const Node& node) const { return &node - graph_.nodes.data(); }

  Graph& graph_;
  Constants& constants_;
  CompileOptions options_;
  std::vector<const Node*> producers_;
  std::vector<const Node*> last_readers_;
  std::vector<int> reads_;
  std::multimap<size_t, Node> added_;
};

inline bool is_op(const Node& node, std::string_view op) { return node.kind == Node::Kind::Op && node.op->name == op; }

// Whether they differ by no more than a few roundings in a dtype's compute type.
bool is_near(double value, double expected, DType dtype);

}  // namespace ndg::core
