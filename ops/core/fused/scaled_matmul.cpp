#include "ops/core/fused/scaled_matmul.h"

#include "ops/compose.h"
#include "ops/core/fused/fused.h"

namespace ndg::core::scaled_matmul {
namespace {

Var multiply(const Inputs& x, const Call& call) {
  const auto wide = [](const Var& array) { return cast(array, DType::Float32); };
  const Dim rows = product(x[RowScales].shape());
  const auto as_rows = [&](const Var& array) { return reshape(wide(array), {rows, array.size(-1)}); };
  Var totals = matmul(as_rows(x[X]), wide(x[Weights])) * as_rows(x[RowScales]) * wide(x[ColumnScales]);
  if (x[Bias]) totals = totals + wide(x[Bias]);
  if (x[Residual]) totals = totals + as_rows(x[Residual]);
  const Dim width = call.sizes("shape").back();
  Var result = fused::activated(narrow(totals, 1, 0, width), fused::activation_of(call));
  if (call.flag("is_gated")) result = result * narrow(totals, 1, width, width);
  if (x[ResultFactors]) {
    result = invoke(ops::clip, {result * as_rows(x[ResultFactors])}, {{"low", -kLargestCode}, {"high", kLargestCode}});
  }
  return cast(reshape(result, call.sizes("shape")), x[ResultFactors] ? kCodes : call.dtype_or("dtype", DType::Float32));
}

}  // namespace

void declare(Registry& registry) {
  const auto codes = [](const Shape& shape) { return SampleInput{shape, -4, 4, kCodes}; };
  const auto floats = [](const Shape& shape) { return SampleInput{shape, 0.1, 0.3, DType::Float32}; };
  constexpr auto kSwish = static_cast<int>(helpers::Activation::Kind::Swish);
  registry.declare_internal(ops::fused_scaled_matmul, "fused_scaled_matmul", "A float8 matmul, with an epilogue.")
      .inputs({{"x", TypeSet::Castable},
               {"weights", TypeSet::Castable},
               "row_scales",
               "column_scales",
               optional("bias"),
               optional("residual"),
               optional("result_factors")})
      .attributes({attr::integers("shape"), attr::dtype("dtype").optional(), attr::integer("activation", 0),
                   attr::number("low", 0), attr::number("high", 0), attr::flag("is_gated")})
      .precision(PrecisionClass::Accumulated)
      .composite(multiply)
      .sample({codes({2, 5, 32}), codes({32, 24}), floats({2, 5, 1}), floats({24}), floats({24}), floats({10, 24})},
              {{"shape", Shape{10, 24}}})
      .sample({codes({10, 32}), codes({32, 48}), floats({10, 1}), floats({48})},
              {{"shape", Shape{10, 24}}, {"activation", kSwish}, {"is_gated", true}});
}

}  // namespace ndg::core::scaled_matmul
