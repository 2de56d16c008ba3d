// What the compiler knows about an op beside its body. Passes ask these, and so need no lists of ops.
#pragma once

#include <array>
#include <optional>

#include "helpers/epilogue.h"
#include "ir/dim.h"

namespace ndg::core {

class Attributes;

namespace ops {
enum class Handle : uint8_t;  // ops/core/handles.h lists them.
}

// How an op's kernels treat a value that a plan keeps in another floating type than the graph declares.
enum class PrecisionClass : uint8_t {
  Declared,     // The inputs are converted to their declared dtypes first.
  OfInput,      // Any dtype will do, and the result has that of the first input. Views and pools are of this class.
  Accumulated,  // It sums products, so its rounding depends on the order of the terms in any case.
};

// Gives one element of the result from one element of each input, where those are sizes. It gives nothing where
// arithmetic on sizes would differ from the op's.
using SizeRule = std::optional<Dim> (*)(const std::array<Dim, 3>& elements);

// Holds the ops that take one operand of a binary op as the attribute `scalar`.
struct ScalarForms {
  std::optional<ops::Handle> first{};
  std::optional<ops::Handle> second{};
};

struct Traits {
  // Each element of the result is a copy of an input's. An input that takes only integers holds indices.
  bool moves_data = false;
  // Its result is its first input.
  bool is_identity = false;
  PrecisionClass precision = PrecisionClass::Declared;
  // This is set if a call with one input can be the activation of an epilogue.
  helpers::Activation (*activation)(const Attributes&) = nullptr;
  SizeRule on_sizes = nullptr;
  ScalarForms scalar_forms{};
  // The constants of its expansion may be regrouped, and so folded into weights.
  bool is_batch_norm = false;
  // Its results are the gradients of the op that it is derived from.
  bool is_gradient = false;
};

}  // namespace ndg::core
