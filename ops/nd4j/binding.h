// Binds ND4J's positional arguments to an op's inputs and attributes.
#pragma once

#include <vector>

#include "ir/op_decl.h"

namespace ndg::core {

struct Nd4jArguments {
  std::vector<int64_t> iargs{};
  std::vector<Scalar> targs{};
  std::vector<bool> bargs{};
  std::vector<DType> dargs{};
  NamedAttributes named{};  // These prevail over the lists.
};

// An op whose ND4J arguments have no fixed positions edits this first.
struct Nd4jCall : Nd4jArguments {
  SmallVector<int> inputs;
  std::vector<std::pair<std::string, int>> named_inputs{};

  // Removes the input at `position`, whose value is that of an attribute.
  void take_input(size_t position, std::string attribute);
};

// Arguments that the op has no use for are ignored, since ND4J's files are full of them.
Binding bind_nd4j(const OpDecl& op, size_t input_count, Nd4jArguments arguments);

// In an eager positional call, some ops tell their inputs apart by shape, or take a dtype from one that gives a number.
void follow_nd4j_arrays(const OpDecl& op, Binding& binding, const Values& given);
// A matmul with a beta adds to what its outputs hold, so those become inputs too.
void read_outputs_as_addends(const OpDecl& op, Binding& binding, Values& given, const Values& outputs);

}  // namespace ndg::core
