// From the arguments that a caller or a file gives, to an op's inputs and attributes.
#pragma once

#include <vector>

#include "ir/attributes.h"

namespace ndg::core {

struct OpDecl;

inline constexpr int kAbsent = -1;

struct AttributeInput {
  size_t attribute;
  int input;
};

// It needs only the number of the given inputs, so a graph's nodes are bound as they are loaded.
struct Binding {
  Attributes attributes;
  SmallVector<int> operands;  // For each declared input, which of the given ones it is, or kAbsent.
  SmallVector<AttributeInput, 2> attribute_inputs;
};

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

Binding bind_named(const OpDecl& op, size_t input_count, const NamedAttributes& named);
// Arguments that the op has no use for are ignored, since ND4J's files are full of them.
Binding bind_nd4j(const OpDecl& op, size_t input_count, Nd4jArguments arguments);

}  // namespace ndg::core
