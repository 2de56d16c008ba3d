#include "ops/core/fused/projection.h"

#include "ops/compose.h"
#include "ops/core/fused/fused.h"

namespace ndg::core::projection {
namespace {

Var project(const Inputs& x, const Call& call) {
  const DType dtype = x[X].dtype();
  const Var rows =
      x[Gain] ? cast(invoke(ops::rms_norm, {x[X], x[Gain]}, {{"epsilon", call.get("epsilon")}}), dtype) : x[X];
  Var totals = matmul(rows, concat(Vars(x.all.begin() + Weights, x.all.end()), 1));
  if (x[Bias]) totals = totals + x[Bias];
  const bool is_gated = call.flag("is_gated");
  const Dim width = is_gated ? totals.size(-1) / 2 : totals.size(-1);
  Var result = fused::activated(narrow(totals, -1, 0, width), fused::activation_of(call));
  if (is_gated) result = result * narrow(totals, -1, width, width);
  result = reshape(result, call.sizes("shape"));
  return x[Residual] ? result + x[Residual] : result;
}

}  // namespace

void declare(Registry& registry) {
  const auto small = [](const Shape& shape) { return SampleInput{shape, -1, 1}; };
  const auto weights = [](int64_t columns) { return SampleInput{{40, columns}, -0.25, 0.25}; };
  const SampleInput gain{{40}, 0.5, 1.5, DType::Float32};
  const auto gated = [](const Shape& shape) -> NamedAttributes {
    return {{"shape", shape}, {"activation", static_cast<int>(helpers::Activation::Kind::Swish)}, {"is_gated", true}};
  };
  registry
      .declare_internal(ops::fused_projection, "fused_projection", "A product with weights, and the work around it.")
      .inputs({"x", optional("gain"), optional("bias"), optional("residual"), variadic("weights")})
      .attributes({attr::integers("shape"), attr::number("epsilon", 1e-5), attr::integer("activation", 0),
                   attr::number("low", 0), attr::number("high", 0), attr::flag("is_gated")})
      .precision(PrecisionClass::Accumulated)
      .composite(project)
      .sample({small({3, 1, 40}), gain, small({37}), std::nullopt, weights(21), weights(8), weights(8)},
              {{"shape", Shape{3, 1, 37}}})
      .sample({small({10, 40}), std::nullopt, std::nullopt, small({2, 5, 24}), weights(24)},
              {{"shape", Shape{2, 5, 24}}})
      .sample({small({1, 40}), gain, small({40}), std::nullopt, weights(20), weights(20)}, gated({1, 20}))
      .sample({small({70, 40}), gain, small({40}), std::nullopt, weights(20), weights(20)}, gated({70, 20}));
}

}  // namespace ndg::core::projection
