// Reads the struct in which ND4J's back end gives a call, and binds it to an op.
#pragma once

#include "bindings/c/boundary.h"
#include "graph/direct/direct_call.h"

namespace ndg::core {

class BoundNd4jCall {
 public:
  // Checks each array against its buffer. Without `has_outputs`, the struct's outputs are passed over.
  BoundNd4jCall(const ndg_nd4j_call& given, bool has_outputs);

  const OpDecl& op() const { return op_; }
  const Call& call() const { return *call_; }
  // These are the struct's arrays, inputs first.
  const Views& arrays() const { return arrays_; }
  // The values of these arrays went into the call's attributes.
  const SmallVector<int>& arrays_read() const { return arrays_read_; }
  // These are the arrays whose addresses a direct call takes.
  SmallVector<int> operands() const;

  DirectCall prepare() const;
  // These two serve a call that cannot run directly.
  Values run_eagerly() const;
  void store(const Values& results) const;

 private:
  void add_array(size_t index);
  Value value_at(int index) const;
  void bind();
  void transpose_for_output(Binding& binding);
  Views outputs() const { return {arrays_.begin() + std::ssize(inputs_), arrays_.end()}; }

  const ndg_nd4j_call& given_;
  const OpDecl& op_;
  Views arrays_;
  Values inputs_;
  SmallVector<int> arrays_read_;
  SmallVector<int> call_inputs_;
  std::optional<Call> call_;
};

// Returns the words that ndg_nd4j_output_shapes gives. `results` is empty unless the op has been run.
std::vector<int64_t> describe_results(const ndg_nd4j_call& given, const Types& types, const Values& results);

}  // namespace ndg::core
