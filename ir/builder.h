#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "ir/call.h"
#include "ir/graph.h"

namespace ndg::core {

class Builder;

// A Var is a value that is being traced. It has a dtype and a shape, and never data. By default it is absent.
class Var {
 public:
  Var() = default;

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  const Type& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Dims& shape() const { return type_.shape; }
  int64_t rank() const { return type_.rank(); }
  const Dim& size(int64_t axis) const { return type_.size(axis); }

 private:
  friend class Builder;

  Builder* builder_ = nullptr;
  size_t depth_ = 0;  // This is the nesting depth of the region that made the value.
  ValueId id_ = kAbsent;
  Type type_;
};

using Vars = std::vector<Var>;

// These are the inputs of a composite. An input past the last is absent.
struct Inputs {
  Builder& builder;
  Vars all;

  Var operator[](size_t index) const { return index < all.size() ? all[index] : Var(); }
};

// Traces calls into a graph. A composite leaves no node of its own, only those of its calls.
class Builder {
 public:
  using Body = std::function<Vars(const Vars&)>;

  Builder() : scopes_(1) {}
  virtual ~Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Var input(const Type& type);
  // Makes an input of the type of each model. An absent model gives an absent Var.
  Vars inputs_like(const Vars& models);
  Var constant(const NDArray& array);
  Vars call(const OpDecl& op, const Vars& inputs, Attributes attributes);

  // A body is traced once, and may use any Var from outside it. Both branches must give the same types, and a loop's
  // carried values must keep theirs.
  Vars branch(const Var& condition, const Body& if_true, const Body& if_false);
  Vars repeat_while(const Vars& carried, const Body& condition, const Body& body);
  // Steps along the first axis of the sequences. The body takes the carried values and then a slice of each sequence.
  // It returns the next carried values and then any others, which are stacked along a new first axis.
  Vars scan(const Vars& carried, const Vars& sequences, const Body& body);

  Graph finish(const Vars& outputs);

 protected:
  // Adds a node that is in no region, and is not expanded. A subclass may give equal values that cost less.
  virtual Vars add_op(const Call& call, const Vars& inputs, const Types& outputs);
  // Returns whether a composite outside any region stays one node, for which the subclass has a kernel.
  virtual bool keeps_whole(const Call& /*call*/) const { return false; }
  Graph& graph() { return scopes_.front().graph; }
  Var var_of(ValueId id);

 private:
  struct Scope {
    Graph graph;
    ValueIds captures;
    std::unordered_map<ValueId, ValueId> captured;  // This maps the enclosing scope's values to this scope's.
  };

  Var new_var(const Type& type, ValueInfo::Role role);
  ValueId id_here(const Var& var);
  Types trace_region(Node& node, const Types& parameters, const Body& body);
  Vars add_node(Node node, const Vars& inputs, const Types& outputs);

  std::deque<Scope> scopes_;
};

}  // namespace ndg::core
