// A product or a convolution takes over what follows it: a bias, a scale and a shift for each channel, then a
// residual, and then an activation. They are applied in the order written. Only a batch norm's constants are regrouped,
// or any on a GPU whose `precision` allows more rounding.
#include <limits>

#include "graph/compiler/passes/passes.h"
#include "helpers/cpu/gemm/sgemm.h"
#include "ops/core/fused.h"

namespace ndg::core {
namespace {

using helpers::cpu::Activation;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Chain {
 public:
  // `order` lists the axes of the head's result as they will lie in memory. The last is that of the channels.
  Chain(Rewriter& graph, const Node& head, Axes order, const std::vector<bool>& is_sensitive)
      : graph_(graph),
        is_sensitive_(is_sensitive),
        head_(head),
        value_(head.outputs[0]),
        dtype_(graph.type(value_).dtype),
        order_(std::move(order)),
        channels_(graph.type(value_).size(order_.back())) {
    if (head.inputs.size() > 2) bias_ = head.inputs[2];
  }

  void replace(const OpDecl& layer) {
    // A view is taken over only with something after it.
    Axes kept_order = order_;
    const Node* kept = &head_;
    for (const Node* next = nullptr; (next = graph_.only_reader(value_)) != nullptr && takes(*next);) {
      graph_.retire(*next);
      value_ = next->outputs[0];
      if (next->op->behaviour != Behaviour::View) std::tie(kept, kept_order) = std::pair(next, order_);
    }
    NamedAttributes attributes = {{"order", kept_order},
                                  {"activation", static_cast<int>(activation_)},
                                  {"low", low_},
                                  {"high", high_},
                                  {"is_sensitive", static_cast<bool>(is_sensitive_[head_.outputs[0]])}};
    for (const AttributeSpec& spec : head_.op->attribute_specs)
      attributes.emplace_back(spec.name, head_.attributes.get(spec.name));
    ValueId weights = head_.inputs[1];
    if (is_on_gpu()) weights = fold_scale_and_shift(weights);
    // cuDNN has ready kernels only for an epilogue with a bias.
    if (is_on_gpu() && !is_product() && bias_ == kAbsent && kept != &head_ && channels_.is_fixed()) bias_ = filled(0);
    graph_.replace(*kept, layer, {head_.inputs[0], weights, bias_, scale_, shift_, residual_}, attributes);
    graph_.name_after(*kept, head_);
  }

 private:
  bool is_on_gpu() const { return graph_.options().device.is_cuda(); }
  bool is_product() const { return is_op(head_, "matrix_product"); }

  bool may_round_more() const { return is_on_gpu() && graph_.options().precision != Precision::Float32; }
  bool may_regroup(const Node& node) const {
    constexpr std::array<std::string_view, 4> kBatchNorms = {"BatchNormalization", "batch_normalization", "batchnorm",
                                                             "fused_batch_norm"};
    return may_round_more() || std::ranges::count(kBatchNorms, node.source_op) > 0;
  }

  // NVIDIA's libraries take neither, so they go into the bias and the weights, which this returns.
  ValueId fold_scale_and_shift(ValueId weights) {
    if (const ValueId scale = std::exchange(scale_, kAbsent); scale != kAbsent) {
      Dims shape(graph_.type(weights).rank(), 1);
      (is_product() ? shape.back() : shape.front()) = channels_;
      weights = fold("multiply", {weights, fold("reshape", {scale}, {{"shape", shape}})});
      if (bias_ != kAbsent) bias_ = fold("multiply", {bias_, scale});
    }
    if (const ValueId shift = std::exchange(shift_, kAbsent); shift != kAbsent) bias_ = combined("add", bias_, shift);
    return weights;
  }

  bool takes(const Node& node) {
    const Type weights = graph_.type(head_.inputs[1]);
    if (is_on_gpu() && is_product() && product(slice(weights.shape, 0, weights.rank() - 2)) != 1) return false;
    if (node.kind != Node::Kind::Op || graph_.producer(node.outputs[0], node.op->name) == nullptr) return false;
    if (node.op->behaviour == Behaviour::View) return follows_view(node);
    const Type result = graph_.type(node.outputs[0]);
    if (!node.op->is_expression() || result.dtype != dtype_ || result.shape != graph_.type(value_).shape) return false;
    if (takes_activation(node)) return true;
    return activation_ == Activation::None && residual_ == kAbsent &&
           (takes_affine(node) || takes_changing_bias(node) || takes_residual(node));
  }

  bool follows_view(const Node& node) {
    const Type result = graph_.type(node.outputs[0]);
    if (residual_ != kAbsent) return false;
    if (is_op(node, "permute") && node.attributes.has("axes")) {
      Axes moved_to(order_.size());
      for (int64_t axis = 0; const int64_t from : node.attributes.integers("axes"))
        moved_to[checked_axis(from, result.rank())] = axis++;
      order_ = permuted(moved_to, order_);
      return true;
    }
    if (!is_op(node, "reshape") || order_ != all_axes(std::ssize(order_)) || result.rank() == 0 ||
        result.size(-1) != channels_)
      return false;
    order_ = all_axes(result.rank());
    return true;
  }

  // A constant as a vector with a value for each channel, if it varies along no other axis.
  ValueId per_channel(ValueId value) {
    const NDArray* constant = graph_.constant(value);
    if (constant == nullptr || constant->dtype() != dtype_ || !channels_.is_fixed()) return kAbsent;
    const int64_t axis = order_.back() - (std::ssize(order_) - constant->rank());
    if (constant->count() != 1 && (axis < 0 || constant->count() != constant->shape()[axis])) return kAbsent;
    return fold("broadcast_to", {fold("reshape", {value}, {{"shape", -1}})}, {{"shape", channels_}});
  }

  ValueId fold(std::string_view op, const ValueIds& inputs, const NamedAttributes& attributes = {}) {
    return graph_.add_before(head_, op, inputs, attributes);
  }
  ValueId filled(const AttributeValue& number) { return fold("fill", {}, {{"shape", channels_}, {"value", number}}); }

  bool takes_affine(const Node& node) {
    static const auto& operations = *new std::map<std::string_view, std::string_view>{
        {"add", "add"},           {"add_scalar", "add"},      {"subtract", "subtract"}, {"sub_scalar", "subtract"},
        {"multiply", "multiply"}, {"mul_scalar", "multiply"}, {"divide", "divide"},     {"div_scalar", "divide"}};
    const auto found = operations.find(node.op->name);
    if (found == operations.end() || !channels_.is_fixed()) return false;
    const std::string_view op = found->second;
    if (node.inputs[0] != value_ && op != "add" && op != "multiply") return false;
    const ValueId operand = node.inputs.size() == 1 ? filled(node.attributes.get("scalar"))
                                                    : per_channel(node.inputs[node.inputs[0] == value_ ? 1 : 0]);
    if (operand == kAbsent) return false;
    const bool regroups = may_regroup(node) && (bias_ == kAbsent || graph_.constant(bias_) != nullptr);
    return op == "add" || op == "subtract" ? takes_term(op, operand, regroups) : takes_factor(op, operand, regroups);
  }

  // `so_far`, which may be absent, with one more term or factor. Adding to -0 changes no number, not even a zero.
  ValueId combined(std::string_view op, ValueId so_far, ValueId operand) {
    return fold(op, {so_far != kAbsent ? so_far : filled(op == "add" || op == "subtract" ? -0.0 : 1.0), operand});
  }

  bool takes_term(std::string_view op, ValueId operand, bool regroups) {
    const bool is_bias = scale_ == kAbsent && shift_ == kAbsent && (bias_ == kAbsent || regroups);
    if (!is_bias && !regroups && (shift_ != kAbsent || is_on_gpu())) return false;
    ValueId& term = is_bias ? bias_ : shift_;
    term = combined(op, term, operand);
    return true;
  }

  bool takes_factor(std::string_view op, ValueId operand, bool regroups) {
    const bool is_in_order = op == "multiply" && scale_ == kAbsent && shift_ == kAbsent && !is_on_gpu();
    if (!is_in_order && (!regroups || (is_on_gpu() && graph_.constant(head_.inputs[1]) == nullptr))) return false;
    const ValueId scale = combined(op, scale_, operand);
    // An infinite factor would not distribute over a sum.
    if (!is_in_order && graph_.number(fold("all", {fold("isfinite", {scale})})) != 1) return false;
    scale_ = scale;
    if (shift_ != kAbsent) shift_ = fold(op, {shift_, operand});
    return true;
  }

  // In training, a bias is no constant.
  bool takes_changing_bias(const Node& node) {
    const bool comes_first = bias_ == kAbsent && scale_ == kAbsent && shift_ == kAbsent;
    if (!is_op(node, "add") || !comes_first || order_.back() + 1 != std::ssize(order_)) return false;
    const ValueId other = node.inputs[node.inputs[0] == value_ ? 1 : 0];
    if (graph_.type(other).dtype != dtype_ || graph_.type(other).shape != Dims{channels_}) return false;
    bias_ = other;
    return true;
  }

  bool takes_residual(const Node& node) {
    // cuBLASLt adds the residual before the bias. Its float32 totals hide that only from a half type.
    const bool would_reorder = is_on_gpu() && dtype_ == DType::Float32 && (bias_ != kAbsent || shift_ != kAbsent);
    if (!is_op(node, "add") || (would_reorder && !may_round_more())) return false;
    const ValueId other = node.inputs[node.inputs[0] == value_ ? 1 : 0];
    if (graph_.type(other).dtype != dtype_ || graph_.type(other).shape != graph_.type(value_).shape) return false;
    residual_ = other;
    return true;
  }

  bool takes_activation(const Node& node) {
    static const auto& functions = *new std::map<std::string_view, Activation>{
        {"sigmoid", Activation::Sigmoid},      {"tanh", Activation::Tanh},
        {"swish", Activation::Swish},          {"lrelu", Activation::LeakyRelu},
        {"hard_swish", Activation::HardSwish}, {"gelu_erf", Activation::GeluErf},
        {"precise_gelu", Activation::GeluTanh}};
    if (node.inputs.size() != 1) return false;
    const auto number = [&](const char* name) { return node.attributes.number(name); };
    // NVIDIA's ReLU may turn NaN into 0, and its GELU is by tanh, which only a lower precision excuses.
    const bool is_gelu = is_op(node, "precise_gelu") || is_op(node, "gelu_erf");
    const bool is_nvidias = is_op(node, "relu") ? number("cutoff") == 0 : is_gelu && is_product();
    if (is_on_gpu() && !(is_nvidias && may_round_more())) return false;
    if (is_op(node, "relu")) return clamps(number("cutoff"), kInfinity);
    if (is_op(node, "relu6")) return clamps(number("cutoff"), 6);
    if (is_op(node, "max_scalar")) return clamps(number("scalar"), kInfinity);
    if (is_op(node, "scalar_min")) return clamps(-kInfinity, number("scalar"));
    if (is_op(node, "clipbyvalue")) return clamps(number("low"), number("high"));
    const auto found = functions.find(node.op->name);
    if (found == functions.end() || activation_ != Activation::None) return false;
    activation_ = found->second;
    if (activation_ == Activation::LeakyRelu) low_ = number("alpha");
    return true;
  }

  bool clamps(double low, double high) {
    if (!(low <= high) || (activation_ != Activation::None && activation_ != Activation::Clamp)) return false;
    activation_ = Activation::Clamp;
    low_ = std::clamp(low_, low, high);
    high_ = std::clamp(high_, low, high);
    return true;
  }

  Rewriter& graph_;
  const std::vector<bool>& is_sensitive_;
  const Node& head_;
  ValueId value_;
  DType dtype_;
  Axes order_;
  Dim channels_;
  ValueId bias_ = kAbsent;
  ValueId scale_ = kAbsent;
  ValueId shift_ = kAbsent;
  ValueId residual_ = kAbsent;
  Activation activation_ = Activation::None;
  double low_ = -kInfinity;
  double high_ = kInfinity;
};

void match_norm_layer(Rewriter& graph, const Node& node) {
  const Type x = graph.type(node.inputs[0]);
  const int64_t axis = checked_axis(node.attributes.integer("axis"), x.rank());
  const auto is_one_row = [&](ValueId input) {
    if (input == kAbsent) return true;
    const Type type = graph.type(input);
    return product(slice(type.shape, 0, std::max<int64_t>(type.rank() - (x.rank() - axis), 0))) == 1;
  };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_one_row)) return;
  ValueIds inputs = node.inputs;
  inputs.resize(3, kAbsent);
  graph.replace(
      node, layers::norm(), inputs,
      {{"axis", axis}, {"epsilon", node.attributes.get("epsilon")}, {"centres", is_op(node, "layer_normalization")}});
}

}  // namespace

void match_layer(Rewriter& graph, const Node& node, const std::vector<bool>& is_sensitive) {
  const bool is_norm = is_op(node, "layer_normalization") || is_op(node, "rms_normalization");
  if (!is_norm && !is_op(node, "matrix_product") && !is_op(node, "convolution")) return;
  const CompileOptions& options = graph.options();
  const DType dtype = graph.type(node.outputs[0]).dtype;
  // On a GPU, norms are generated kernels, and a convolution gains from having its channels last on tensor cores.
  const bool suits_gpu =
      !is_norm && (options.uses_tensor_cores(dtype) || (dtype == DType::Float32 && is_op(node, "matrix_product")));
  const auto is_usable = [&](ValueId id) { return graph.type(id).dtype == dtype && product(graph.type(id).shape) > 0; };
  if (!(options.device.is_cuda() ? suits_gpu : dtype == DType::Float32) || !std::ranges::all_of(node.uses(), is_usable))
    return;
  if (is_norm) return match_norm_layer(graph, node);

  const int64_t rank = graph.type(node.outputs[0]).rank();
  if (is_op(node, "matrix_product")) return Chain(graph, node, all_axes(rank), is_sensitive).replace(layers::dense());
  constexpr int64_t kMaxAxes = 5;
  if (rank > kMaxAxes) return;
  Chain(graph, node, channels_last(rank), is_sensitive).replace(layers::convolution());
}

}  // namespace ndg::core
