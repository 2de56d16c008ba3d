#include "formats/samediff/java_classes.h"

#include <algorithm>
#include <array>

namespace ndg::core::samediff {
namespace {

// SameDiff has no class for these, cannot restore the one it has, or never runs them as their names say.
// clang-format off
constexpr auto kUnusable = std::to_array<std::string_view>({
    "adabelief_updater", "adjust_contrast", "alpha_dropout_bp", "amax_pairwise", "amin_pairwise", "and_scalar",
    "apply_sgd", "Assert", "assign", "assign_bp", "avgpool2d_bp", "avgpool3dnew_bp", "axpy",
    "BinaryMinimalRelativeError", "BinaryRelativeError", "broadcastgradientargs", "cbow", "check_numerics",
    "clip_by_global_norm", "clipbyavgnorm_bp", "compat_sparse_to_dense", "compat_string_split", "conv2d_input_bp",
    "create_view", "ctc_beam", "ctc_loss", "ctc_loss_grad", "decode_bitmap", "decode_threshold",
    "distribution_exponential", "distribution_exponential_inverse", "distribution_gamma", "distribution_poisson",
    "dropout", "dropout_bp", "dynamic_bidirectional_rnn", "dynamic_rnn", "eig", "encode_bitmap", "encode_threshold",
    "eps", "eq_scalar", "equals_with_eps", "expose", "fill_as", "firas_sparse", "get_seed", "gruCell_bp", "gt_scalar",
    "gte_scalar", "identity_bp", "knn_mindistance", "lrelu_derivative", "lstm", "lstmLayer", "lstmLayer_bp",
    "lstmLayerCell", "lstmLayerCellBp", "lt_scalar", "lte_scalar", "max_pool_with_argmax", "maxpool2d_bp",
    "maxpool3dnew_bp", "min_max_datatype", "minimum_bp", "mish", "mish_derivative", "neq_scalar", "noop", "norm",
    "or_scalar", "order", "percentile", "pnormpool2d", "pnormpool2d_bp", "pointwise_conv2d",
    "nd4j_precise_gelu_derivative", "realdiv_bp", "RelativeError", "remainder", "reshapeas", "resize_images", "reversemod",
    "reversemod_bp", "scatter_upd", "scatter_update", "set_seed", "set_shape", "skipgram", "solve_ls", "split_string",
    "sqrtm", "sru_bi", "sru_bi_bp", "stabilize", "static_bidirectional_rnn", "static_rnn", "tan_derivative", "tear",
    "tensormmul_bp", "tile_to_shape", "tile_to_shape_bp", "to_double", "to_float16", "to_float32", "to_int32",
    "to_int64", "to_uint32", "to_uint64", "truncatediv", "upsampling3d", "xor_scalar", "xw_plus_b_bp"});
// clang-format on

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

NamedAttributes java_fields(std::string_view op, const Nd4jEncoding& call) {
  if ((op == "conv2d" || op == "depthwise_conv2d") && call.iargs.at(0) > 0) return window_fields("HW", call.iargs);
  if (op == "conv3dnew" && call.iargs.at(0) > 0) return window_fields("DHW", call.iargs);
  if (op == "layer_norm") return {{"noBias", call.inputs.size() < 3}};
  if (op == "concat") return {{"concatDimension", call.iargs.at(0)}};
  if (op == "split" && call.iargs.size() == 2) return {{"numSplit", call.iargs[0]}, {"splitDim", call.iargs[1]}};
  if (op == "lrelu" && !call.targs.empty()) return {{"alpha", call.targs[0]}};
  return {};
}

bool java_loads(std::string_view op) { return std::ranges::find(kUnusable, op) == kUnusable.end(); }

}  // namespace ndg::core::samediff
