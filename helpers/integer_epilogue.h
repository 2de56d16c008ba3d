// The element-wise work that an integer GEMM or convolution does on its totals before it stores them. A quantised graph
// rounds after every op, in an order of its quantiser's choosing, so this is a list of steps and not a fixed formula.
#pragma once

#include "helpers/epilogue.h"
#include "libnd4j/array/dtype.h"
#include "libnd4j/small_vector.h"

namespace ndg::core::helpers {

constexpr bool is_byte(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Int8; }
constexpr int32_t lowest_code(DType byte) { return byte == DType::Int8 ? -128 : 0; }

// The totals become float32 before the first step. Each step gives the bits that its op would.
struct IntegerStep {
  enum class Kind : uint8_t {
    Multiply,     // The operand has a float32 for each column.
    Add,          // So has this one's.
    AddResidual,  // The operand has the result's layout. It is float32, or else codes that are dequantised first.
    Activate,
    Quantize,    // It is the last step, or comes before one of the next two.
    Dequantize,  // It has the dtype and the zero point of the step before.
    Lookup,      // The operand has the result for each of the 256 codes, the lowest first. It is the last step.
  };

  bool has_operand() const { return kind <= Kind::AddResidual || kind == Kind::Lookup; }

  Kind kind;
  DType dtype = DType::Float32;  // This is the dtype of the codes that the step makes or reads.
  float scale = 1;
  int32_t zero_point = 0;
  Activation activation{};
  const void* operand = nullptr;
};

// With no steps, the result is the int32 totals.
using IntegerSteps = SmallVector<IntegerStep, 12>;

}  // namespace ndg::core::helpers
