#pragma once

#include "ir/attributes.h"

namespace ndg::core {

struct OpDecl;

using InputTypes = SmallVector<std::optional<Type>, 3>;  // An absent input has no type.

// A Call tells every body of an op its attributes, and the dtypes and shapes of its inputs.
class Call : public Attributes {
 public:
  // Checks the inputs and attributes against the declaration.
  Call(const OpDecl& op, InputTypes inputs, Attributes attributes);

  const OpDecl& op() const { return op_; }
  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index].has_value(); }
  const Type& input(size_t index) const { return inputs_.at(index).value(); }
  // Returns the promoted type of all the inputs.
  DType common_dtype() const;

  // These fail with the input's name.
  void expect_rank(size_t input, int64_t rank) const;
  void expect_rank_from(size_t input, int64_t lowest) const;
  void expect_shape(size_t input, const Dims& shape) const;
  void expect_broadcast_to(size_t input, const Dims& shape) const;
  // Returns the input's name as error messages give it.
  std::string input_name(size_t index) const;

 private:
  const OpDecl& op_;
  InputTypes inputs_;
};

}  // namespace ndg::core
