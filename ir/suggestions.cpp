#include "ir/suggestions.h"

#include "libnd4j/text.h"

namespace ndg::core {
namespace {

// Each row has the name of an op, and then other libraries' names for it. A reduction's plain name, such as "sum", is
// found without a row.
constexpr auto kOtherOpNames = std::to_array<std::string_view>({
    "abs absolute fabs",
    "acos arccos",
    "acosh arccosh",
    "all alltrue",
    "asin arcsin",
    "asinh arcsinh",
    "atan arctan",
    "atanh arctanh",
    "attention scaled_dot_product_attention sdpa",
    "average_pool avg_pool avg_pool1d avg_pool3d",
    "batch_normalization batch_norm",
    "boolean_not logical_not not",
    "broadcast_to expand",
    "cast astype to",
    "clipbyvalue clip clamp",
    "concat concatenate cat hstack vstack",
    "contiguous ascontiguousarray clone",
    "convolution conv conv3d",
    "cumprod cumulative_prod",
    "cumsum cumulative_sum",
    "eigh eigvalsh",
    "expand_dims unsqueeze",
    "fill full zeros ones",
    "floordiv floor_divide",
    "lrelu leaky_relu",
    "matmul mm bmm",
    "matrix_band_part tril",
    "matrix_determinant det",
    "matrix_diag_part diagonal",
    "matrix_inverse inv inverse",
    "max_pool max_pool1d max_pool3d",
    "neg negative",
    "not_equals not_equal ne",
    "equals eq",
    "greater gt",
    "greater_equal ge greater_or_equal",
    "less lt",
    "less_equal le less_or_equal",
    "ones_as ones_like",
    "permute permute_dims swapaxes moveaxis",
    "Pow power",
    "random_normal randn normal",
    "randomuniform rand uniform",
    "range arange",
    "realdiv true_divide",
    "reduce_mean average",
    "reduce_stdev std",
    "reduce_variance var",
    "reshape view ravel",
    "reverse flip",
    "rms_normalization rms_norm",
    "shift_bits left_shift bitwise_left_shift",
    "rshift_bits right_shift bitwise_right_shift",
    "sigmoid expit",
    "softmax_cross_entropy_loss cross_entropy",
    "mean_sqerr_loss mse_loss",
    "argsort sort",
    "swish silu",
    "take index_select embedding",
    "tf_atan2 atan2 arctan2",
    "toggle_bits invert bitwise_not bitwise_invert",
    "transposed_convolution conv_transpose conv_transpose1d conv_transpose2d conv_transpose3d",
    "unstack unbind",
    "where_broadcast where",
});

// The names in a row have one meaning, and an op has at most one of them.
constexpr auto kArgumentSynonyms = std::to_array<std::string_view>({
    "axis axes dim dims dimension dimensions perm",
    "keep_dims keepdims keepdim",
    "x a input data tensor",
    "y b other",
    "weights weight w kernel filters",
    "arrays tensors",
    "indices index",
    "epsilon eps",
    "low min a_min",
    "high max a_max",
    "window kernel_size kernel_shape",
    "pads_before padding pads",
    "alpha negative_slope",
    "bias_corrected ddof correction unbiased",
    "diagonal k offset",
    "shape size newshape",
    "full full_matrices",
    "with_vectors compute_uv",
    "count num steps",
    "repeats reps",
    "limit stop end",
    "value fill_value",
    "dtype to type",
});

}  // namespace

std::optional<std::string_view> suggest_op(std::string_view typed, std::span<const OpDecl* const> ops) {
  for (const std::string_view row : kOtherOpNames) {
    const Names words = split(row, " ");
    if (same_but_for_style(typed, std::span(words).subspan(1))) return words.front();
  }
  Names names;
  for (const OpDecl* op : ops) names.push_back(op->name);
  for (const OpDecl* op : ops) names.insert(names.end(), op->aliases.begin(), op->aliases.end());
  if (const auto reduction = same_but_for_style(fmt::format("reduce_{}", typed), names)) return reduction;
  return closest_name(typed, names);
}

std::optional<std::string_view> suggest_argument(std::string_view typed, std::span<const std::string_view> names) {
  for (const std::string_view row : kArgumentSynonyms) {
    const Names words = split(row, " ");
    if (!same_but_for_style(typed, words)) continue;
    if (const auto found = std::ranges::find_first_of(names, words); found != names.end()) return *found;
  }
  return closest_name(typed, names);
}

std::string suggest_value(const Graph& graph, std::string_view typed) {
  Names names;
  for (const ValueId id : graph.outputs) names.push_back(graph.values[id].name);
  for (const ValueInfo& value : graph.values) names.push_back(value.name);
  return did_you_mean(closest_name(typed, names));
}

}  // namespace ndg::core
