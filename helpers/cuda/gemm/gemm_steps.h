// The element-wise work that follows a GEMM on CUDA, as a list of steps. One list serves half types, float8 and
// integers, and our Hopper kernel as well as the loop that follows a library's GEMM.
#pragma once

#include "helpers/epilogue.h"
#include "libnd4j/array/dtype.h"
#include "libnd4j/small_vector.h"

namespace ndg::core::helpers::cuda {

struct GemmStep {
  enum class Kind : uint8_t {
    // These two are for int32 totals, and their operands are int32 too.
    SubtractProducts,  // It has two operands, with a factor for each column and one for each row.
    AddOffsets,        // The operand has a value for each column.
    AddColumns,
    MultiplyColumns,
    MultiplyRows,  // The operand is float32.
    AddResidual,   // The operand is [rows, columns]. If it is of codes, they are dequantised first.
    Lookup,        // The operand has the result for each of the 256 codes, the lowest first. It is the last step.
    ToFloat,       // It ends the steps on int32 totals.
    Activate,
    Gate,  // The second half of the columns is multiplied by the activation of the first.
    Quantize,
    Dequantize,  // It follows Quantize, and has its zero point.
  };

  int operand_count() const { return kind == Kind::SubtractProducts ? 2 : kind <= Kind::Lookup ? 1 : 0; }

  Kind kind;
  Activation activation{};
  // These three describe the codes that the step makes or reads.
  DType dtype = DType::Float32;
  float scale = 1;
  int32_t zero_point = 0;
};

using GemmSteps = SmallVector<GemmStep, 8>;

}  // namespace ndg::core::helpers::cuda
