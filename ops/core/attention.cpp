// Scaled dot-product attention, written out as matmul, softmax and matmul.
#include <cmath>

#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Vars attention(const Inputs& x, const Call& call) {
  for (size_t input = 0; input < 3; ++input) call.expect_rank_from(input, 2);
  const double scale =
      call.has("scale") ? call.number("scale") : 1 / std::sqrt(std::max<double>(x[0].size(-1).value(), 1));
  // A mask's penalty is past the range of float16.
  Var scores = cast(matmul(x[0], transpose_matrices(x[1])), compute_type(x[0].dtype())) * scale;
  if (x[3]) scores = scores + x[3];
  Var weights = cast(invoke("softmax", {scores}), x[2].dtype());
  if (call.flag("nan_to_zero"))
    weights = select(invoke("isnan", {weights}), full(x.builder, {weights.dtype(), {}}, 0), weights);
  const Var result = matmul(weights, x[2]);
  return call.flag("with_weights") ? Vars{result, weights} : Vars{result};
}

}  // namespace

void declare_attention(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  registry
      .declare(
          "attention",
          "softmax(scale queries keys' + bias) values, over [..., time, features] arrays. The scale is 1 / "
          "sqrt(features) unless it is set. With nan_to_zero, a query whose keys are all masked by -inf gives zeros.")
      .inputs({{"queries", kReal}, {"keys", kReal}, {"values", kReal}, optional("bias", kReal)})
      .attributes({attr::number("scale").optional(), attr::flag("with_weights"), attr::flag("nan_to_zero")})
      .composite(attention)
      .sample({SampleInput{{2, 3, 5, 8}, -1, 1}, SampleInput{{2, 3, 7, 8}, -1, 1}, SampleInput{{2, 3, 7, 4}, -1, 1},
               SampleInput{{5, 7}, -1, 1}},
              {{"with_weights", true}});
}

}  // namespace ndg::core
