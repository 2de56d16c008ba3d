#include "formats/samediff/java_classes.h"

#include <algorithm>
#include <array>

namespace ndg::core::samediff {
namespace {

NamedAttributes window_fields(std::string_view axes, const std::vector<int64_t>& iargs) {
  NamedAttributes fields;
  for (const char setting : {'k', 's', 'p', 'd'}) {
    for (const char axis : axes) fields.emplace_back(std::string{setting, axis}, iargs.at(fields.size()));
  }
  const int64_t mode = iargs.at(fields.size());
  const bool is_channels_last = iargs.at(fields.size() + 1) != 0;
  fields.emplace_back("paddingMode", mode == 0 ? "VALID" : mode == 1 ? "SAME" : "CAUSAL");
  fields.emplace_back("dataFormat", is_channels_last ? fmt::format("N{}C", axes) : fmt::format("NC{}", axes));
  return fields;
}

}  // namespace

std::string_view java_name(std::string_view op) {
  return op == "zeros_as" ? "zeroslike" : op == "random_normal" ? "randomnormal" : op;
}

NamedAttributes java_fields(std::string_view op, const Nd4jSpelling& call) {
  if ((op == "conv2d" || op == "depthwise_conv2d") && call.iargs.at(0) > 0) return window_fields("HW", call.iargs);
  if (op == "conv3dnew" && call.iargs.at(0) > 0) return window_fields("DHW", call.iargs);
  if (op == "layer_norm") return {{"noBias", call.inputs.size() < 3}};
  if (op == "concat") return {{"concatDimension", call.iargs.at(0)}};
  if (op == "split" && call.iargs.size() == 2) return {{"numSplit", call.iargs[0]}, {"splitDim", call.iargs[1]}};
  if (op == "lrelu" && !call.targs.empty()) return {{"alpha", call.targs[0]}};
  return {};
}

bool java_loads(std::string_view op) {
  constexpr auto kUnloadable = std::to_array<std::string_view>({"adabelief_updater",
                                                                "alpha_dropout_bp",
                                                                "apply_sgd",
                                                                "avgpool2d_bp",
                                                                "avgpool3dnew_bp",
                                                                "clip_by_global_norm",
                                                                "clipbyavgnorm_bp",
                                                                "conv2d_input_bp",
                                                                "ctc_loss",
                                                                "ctc_loss_grad",
                                                                "distribution_exponential",
                                                                "distribution_exponential_inverse",
                                                                "distribution_gamma",
                                                                "distribution_poisson",
                                                                "dropout",
                                                                "dropout_bp",
                                                                "identity_bp",
                                                                "lstmLayer",
                                                                "lstmLayer_bp",
                                                                "maxpool2d_bp",
                                                                "maxpool3dnew_bp",
                                                                "minimum_bp",
                                                                "mish",
                                                                "realdiv_bp"});
  return std::ranges::find(kUnloadable, op) == kUnloadable.end();
}

}  // namespace ndg::core::samediff
