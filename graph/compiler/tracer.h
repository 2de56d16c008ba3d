#pragma once

#include <unordered_set>

#include "graph/compiler/constants.h"
#include "graph/compiler/options.h"
#include "ops/core/handles.h"

namespace ndg::core {

// Tells whether no attribute depends on a size that may vary.
bool has_fixed_attributes(const Attributes& attributes);

// The tracer is a Builder that optimises as the nodes are added. It does constant folding, shape arithmetic and common
// subexpression elimination (CSE), and brings ops to the canonical forms that the passes look for.
class Tracer : public Builder {
 public:
  // Gives the elements of one of the graph's inputs as symbols.
  using ReadInput = std::function<Dims(ValueId)>;
  Tracer(Constants& constants, const CompileOptions& options, ReadInput read_input)
      : constants_(constants), options_(options), read_input_(std::move(read_input)) {}

  // Equal constants are one value.
  Var shared_constant(const NDArray& array);
  // Returns null unless it is a constant.
  const NDArray* contents_of(const Var& var);
  // Returns the elements, if they follow from sizes, constants and the elements of small inputs.
  std::optional<Dims> sizes_in(const Var& var) { return sizes_in(var.id(), 0); }

  // Names the nodes that have been added since the last call.
  void name_new_nodes(const Node& source);

 protected:
  Vars add_op(const Call& call, const Vars& inputs, const Types& outputs) override;
  bool keeps_whole(const Call& call) const override;

 private:
  std::optional<Vars> folded(const Call& call, const Vars& inputs, const Types& outputs);
  std::optional<Vars> folded_sizes(const Call& call, const Vars& inputs, const Types& outputs);
  std::optional<Dims> sizes_in(ValueId id, int depth);
  std::optional<Dims> evaluate(const Call& call, const ValueIds& inputs, const Type& result, int depth);
  Var simplified_view(const Call& call, const Var& x, const Type& result);
  Var taken_from_small_weights(const Call& call, const Vars& inputs);
  Var taken_from_view(const Call& call, const Vars& inputs, const Type& result);
  Var with_scalar_as_attribute(const Call& call, const Vars& inputs, const Type& result);
  // Returns null unless a node of this op gives it.
  const Node* producer(const Var& var, ops::Handle op);

  Constants& constants_;
  CompileOptions options_;
  ReadInput read_input_;
  std::unordered_map<std::string, Vars> known_;  // This is the table of CSE.
  std::unordered_map<ValueId, size_t> producers_;
  std::unordered_map<ValueId, std::optional<Dims>> sizes_;
  std::unordered_set<ValueId> from_shapes_;
  size_t named_ = 0;
};

}  // namespace ndg::core
