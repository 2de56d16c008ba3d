#include "formats/samediff/java_names.h"

#include <algorithm>
#include <array>

namespace ndg::core::samediff {

std::string_view java_name(std::string_view op) { return op == "zeros_as" ? "zeroslike" : op == "random_normal" ? "randomnormal" : op; }

bool java_loads(std::string_view op) {
  constexpr auto kUnloadable = std::to_array<std::string_view>(
      {"adabelief_updater", "alpha_dropout_bp", "apply_sgd", "avgpool2d_bp", "avgpool3dnew_bp", "clip_by_global_norm",
       "clipbyavgnorm_bp", "conv2d_input_bp", "ctc_loss", "ctc_loss_grad", "distribution_exponential", "distribution_exponential_inverse", "distribution_gamma", "distribution_poisson", "dropout", "dropout_bp", "identity_bp",
       "lstmLayer", "lstmLayer_bp", "maxpool2d_bp", "maxpool3dnew_bp", "minimum_bp", "mish", "realdiv_bp"});
  return std::ranges::find(kUnloadable, op) == kUnloadable.end();
}

}  // namespace ndg::core::samediff
