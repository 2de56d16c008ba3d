// A CoreCall is a node of a trace, which is about to be written. Its op is an expression, a view or a kernel.
#pragma once

#include "formats/onnx/writing/sizes.h"
#include "ir/op_decl.h"

namespace ndg::core::onnx {

struct CoreCall {
  Net& net;
  SizeWriter& sizes;
  const Call& call;
  Names x;
  Types results;

  const Type& result() const { return results.front(); }
  Name input_as(size_t input, DType dtype) const {
    return call.input(input).dtype == dtype ? x[input] : net.cast(x[input], dtype);
  }
  Name result_from(const Name& value, DType dtype) const {
    return result().dtype == dtype ? value : net.cast(value, result().dtype);
  }
};

// Writes an expression op, with a node for each primitive of its formula.
Names write_formula(const CoreCall& at);
// Says whether the call is a quantised matmul or convolution that ONNX has an op for, and so should not be expanded.
bool is_integer_product(const Call& call);
// Writes a view or a kernel, or an expression that ONNX has as one op. It returns nothing for any other.
std::optional<Name> write_kernel(const CoreCall& at);

}  // namespace ndg::core::onnx
