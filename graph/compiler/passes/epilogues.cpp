// Epilogue fusion. A matmul or a convolution takes over what follows it: a bias, a scale and a shift for each channel,
// then a residual, and then an activation. They are applied in the order written. Only a batch norm's constants are
// regrouped, unless the precision allows more. A convolution also takes over a gate on its input. The back end is asked
// about each step.
#include <algorithm>

#include "graph/backends/backend.h"
#include "graph/compiler/exactness.h"
#include "graph/compiler/passes/passes.h"
#include "ops/core/fused/fused.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

using helpers::Activation;

// A back end is asked whether it has an epilogue of these parts.
struct Parts {
  bool bias = false;
  bool scale_and_shift = false;
  bool residual = false;
  Activation activation{};
};

// Returns the activation that does both, if there is one.
std::optional<Activation> followed_by(const Activation& first, const Activation& second) {
  if (second.kind != Activation::Kind::Clamp) return first.is_none() ? std::optional(second) : std::nullopt;
  if (!(second.low <= second.high) || !(first.is_none() || first.kind == Activation::Kind::Clamp)) return std::nullopt;
  return Activation::clamp(std::clamp(first.low, second.low, second.high),
                           std::clamp(first.high, second.low, second.high));
}

// Returns the one of the four operations that the node is, on arrays or with a number on the right.
std::optional<ops::Handle> arithmetic_of(const Node& node) {
  for (const ops::Handle op : {ops::add, ops::subtract, ops::multiply, ops::divide}) {
    if (node.is(op) || node.is(declaration_of(op).traits.scalar_forms.second.value())) return op;
  }
  return std::nullopt;
}

class Chain {
 public:
  Chain(Rewriter& graph, const Node& head)
      : graph_(graph),
        head_(head),
        op_(head.is(ops::convolution) ? ops::fused_conv : ops::fused_matmul),
        value_(head.outputs[0]),
        dtype_(graph.type(value_).dtype),
        order_(op_ == ops::fused_conv ? channels_last(graph.type(value_).rank()) : all_axes(graph.type(value_).rank())),
        channels_(graph.type(value_).size(order_.back())),
        bias_(head.inputs.size() > fused::Bias ? head.inputs[fused::Bias] : kAbsent),
        regroups_any_(backend_for(graph.options().device).capabilities(graph.options()).regroups_constants) {}

  void fuse(bool is_sensitive) {
    const auto is_alike = [&](ValueId id) { return graph_.type(id).dtype == dtype_; };
    if (!std::ranges::all_of(head_.uses(), is_alike) || !supports(parts())) return;
    const bool has_epilogue = supports({.bias = true});
    applies_scale_ = has_epilogue && supports({.bias = true, .scale_and_shift = true});

    // A view is taken over only with something after it.
    Axes kept_order = order_;
    const Node* kept = &head_;
    for (const Node* next = nullptr; has_epilogue && (next = graph_.only_reader(value_)) != nullptr && takes(*next);) {
      graph_.retire(*next);
      value_ = next->outputs[0];
      if (!next->is_view()) std::tie(kept, kept_order) = std::pair(next, order_);
    }
    NamedAttributes attributes = attributes_for(activation_, kept->outputs[0], kept_order);
    attributes.emplace_back("is_sensitive", is_sensitive);
    const ValueId weights = applies_scale_ ? head_.inputs[fused::Weights] : fold_scale_and_shift();
    ValueIds inputs = {head_.inputs[fused::X], weights, bias_, scale_, shift_, residual_};
    if (op_ == ops::fused_conv) take_gate(inputs, attributes);
    // The constants of a half type have been regrouped in float32.
    for (ValueId& input : inputs) {
      if (input != kAbsent && !is_alike(input)) input = fold(ops::cast, {input}, {{"dtype", dtype_}});
    }
    graph_.replace(*kept, op_, inputs, attributes);
    graph_.name_after(*kept, head_);
  }

 private:
  // A back end that applies no shift will get it as a part of the bias.
  Parts parts() const {
    return {bias_ != kAbsent || shift_ != kAbsent, applies_scale_ && (scale_ != kAbsent || shift_ != kAbsent),
            residual_ != kAbsent, activation_};
  }

  NamedAttributes attributes_for(const Activation& activation, ValueId result, const Axes& order) const {
    NamedAttributes attributes = fused::epilogue_attributes(activation, graph_.type(result).shape, order);
    std::ranges::move(named_attributes(head_), std::back_inserter(attributes));
    return attributes;
  }

  bool supports(const Parts& parts) const {
    const auto vector_if = [&](bool is_wanted) {
      return is_wanted ? std::optional(Type{dtype_, {channels_}}) : std::nullopt;
    };
    return graph_.supports(op_,
                           {graph_.type(head_.inputs[fused::X]), graph_.type(head_.inputs[fused::Weights]),
                            vector_if(parts.bias), vector_if(parts.scale_and_shift), vector_if(parts.scale_and_shift),
                            parts.residual ? std::optional(graph_.type(value_)) : std::nullopt},
                           attributes_for(parts.activation, value_, order_));
  }

  void take_gate(ValueIds& inputs, const NamedAttributes& attributes) const {
    const Node* product = graph_.producer(inputs[fused::X], ops::multiply);
    if (product == nullptr || graph_.readers(inputs[fused::X]) != 1) return;
    const Type image = graph_.type(inputs[fused::X]);
    Dims gate_shape(image.rank(), 1);
    std::copy_n(image.shape.begin(), 2, gate_shape.begin());
    for (const size_t side : {0, 1}) {
      ValueIds gated = inputs;
      gated[fused::X] = product->inputs[side];
      gated.push_back(product->inputs[1 - side]);
      if (graph_.type(gated[fused::X]).shape == image.shape && graph_.type(gated[fused::kGate]).shape == gate_shape &&
          graph_.supports(op_, graph_.types(gated), attributes)) {
        inputs = gated;
        return;
      }
    }
  }

  // Folds them into the bias and the weights, and returns the weights.
  ValueId fold_scale_and_shift() {
    ValueId weights = head_.inputs[fused::Weights];
    if (const ValueId scale = std::exchange(scale_, kAbsent); scale != kAbsent) {
      Dims shape(graph_.type(weights).rank(), 1);
      (op_ == ops::fused_matmul ? shape.back() : shape.front()) = channels_;
      weights = fold(ops::multiply, {weights, fold(ops::reshape, {scale}, {{"shape", shape}})});
      if (bias_ != kAbsent) bias_ = fold(ops::multiply, {bias_, scale});
    }
    if (const ValueId shift = std::exchange(shift_, kAbsent); shift != kAbsent)
      bias_ = combined(ops::add, bias_, shift);
    return weights;
  }

  bool takes(const Node& node) {
    if (node.kind != Node::Kind::Op || graph_.producer(node.outputs[0]) == nullptr) return false;
    if (node.is_view()) return follows_view(node);
    const Type result = graph_.type(node.outputs[0]);
    if (!node.op->is_expression() || result.dtype != dtype_ || result.shape != graph_.type(value_).shape) return false;
    if (takes_activation(node)) return true;
    return activation_.is_none() && residual_ == kAbsent &&
           (takes_affine(node) || takes_changing_bias(node) || takes_residual(node));
  }

  bool follows_view(const Node& node) {
    const Type result = graph_.type(node.outputs[0]);
    if (residual_ != kAbsent) return false;
    if (node.is(ops::permute) && node.attributes.has("axes")) {
      Axes moved_to(order_.size());
      for (int64_t axis = 0; const int64_t from : node.attributes.integers("axes"))
        moved_to[checked_axis(from, result.rank())] = axis++;
      order_ = permuted(moved_to, order_);
      return true;
    }
    if (!node.is(ops::reshape) || order_ != all_axes(std::ssize(order_)) || result.rank() == 0 ||
        result.size(-1) != channels_)
      return false;
    order_ = all_axes(result.rank());
    return true;
  }

  // Returns a constant as a vector with a value for each channel, if it varies along no other axis.
  ValueId per_channel(ValueId value) {
    const NDArray* constant = graph_.constant(value);
    if (constant == nullptr || constant->dtype() != dtype_ || !channels_.is_fixed()) return kAbsent;
    const int64_t axis = order_.back() - (std::ssize(order_) - constant->rank());
    if (constant->count() != 1 && (axis < 0 || constant->count() != constant->shape()[axis])) return kAbsent;
    return fold(ops::broadcast_to, {fold(ops::reshape, {value}, {{"shape", -1}})}, {{"shape", channels_}});
  }

  ValueId fold(ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes = {}) {
    return graph_.add_before(head_, op, inputs, attributes);
  }
  ValueId filled(const AttributeValue& number) {
    return fold(ops::fill, {}, {{"shape", channels_}, {"value", number}});
  }

  bool takes_affine(const Node& node) {
    const std::optional<ops::Handle> op = arithmetic_of(node);
    if (!op || !channels_.is_fixed()) return false;
    if (node.inputs[0] != value_ && op != ops::add && op != ops::multiply) return false;
    const ValueId operand = node.inputs.size() == 1 ? filled(node.attributes.get("scalar"))
                                                    : per_channel(node.inputs[node.inputs[0] == value_ ? 1 : 0]);
    if (operand == kAbsent) return false;
    const bool regroups =
        (regroups_any_ || node.is_from_batch_norm) && (bias_ == kAbsent || graph_.constant(bias_) != nullptr);
    return op == ops::add || op == ops::subtract ? takes_term(*op, operand, regroups)
                                                 : takes_factor(*op, operand, regroups);
  }

  // Returns `so_far`, which may be absent, with one more term or factor. Adding to -0 changes no number, not even a
  // zero.
  ValueId combined(ops::Handle op, ValueId so_far, ValueId operand) {
    return fold(op, {so_far != kAbsent ? so_far : filled(op == ops::add || op == ops::subtract ? -0.0 : 1.0), operand});
  }

  bool takes_term(ops::Handle op, ValueId operand, bool regroups) {
    const bool is_bias = scale_ == kAbsent && shift_ == kAbsent && (bias_ == kAbsent || regroups);
    if (!is_bias && !regroups && (shift_ != kAbsent || !applies_scale_)) return false;
    ValueId& term = is_bias ? bias_ : shift_;
    term = combined(op, term, operand);
    return true;
  }

  bool takes_factor(ops::Handle op, ValueId operand, bool regroups) {
    const bool is_in_order = op == ops::multiply && scale_ == kAbsent && shift_ == kAbsent && applies_scale_;
    if (!is_in_order && (!regroups || (!applies_scale_ && graph_.constant(head_.inputs[1]) == nullptr))) return false;
    const ValueId scale = combined(op, scale_, operand);
    // An infinite factor would not distribute over a sum.
    if (!is_in_order && graph_.number(fold(ops::reduce_all, {fold(ops::is_finite, {scale})})) != 1) return false;
    scale_ = scale;
    if (shift_ != kAbsent) shift_ = fold(op, {shift_, operand});
    return true;
  }

  // In training, a bias is no constant.
  bool takes_changing_bias(const Node& node) {
    const bool comes_first = bias_ == kAbsent && scale_ == kAbsent && shift_ == kAbsent;
    if (!node.is(ops::add) || !comes_first || order_.back() + 1 != std::ssize(order_)) return false;
    const ValueId other = node.inputs[node.inputs[0] == value_ ? 1 : 0];
    if (graph_.type(other).dtype != dtype_ || graph_.type(other).shape != Dims{channels_}) return false;
    bias_ = other;
    return true;
  }

  bool takes_residual(const Node& node) {
    if (!node.is(ops::add)) return false;
    const ValueId other = node.inputs[node.inputs[0] == value_ ? 1 : 0];
    Parts wanted = parts();
    wanted.residual = true;
    if (!supports(wanted) || graph_.type(other).dtype != dtype_ ||
        graph_.type(other).shape != graph_.type(value_).shape)
      return false;
    residual_ = other;
    return true;
  }

  bool takes_activation(const Node& node) {
    if (node.inputs.size() != 1 || node.op->traits.activation == nullptr) return false;
    const std::optional<Activation> both = followed_by(activation_, node.op->traits.activation(node.attributes));
    if (!both) return false;
    Parts wanted = parts();
    wanted.activation = *both;
    if (!supports(wanted)) return false;
    activation_ = *both;
    return true;
  }

  Rewriter& graph_;
  const Node& head_;
  ops::Handle op_;
  ValueId value_;
  DType dtype_;
  Axes order_;  // It lists the axes of `value_` as they will lie in memory. The last is that of the channels.
  Dim channels_;
  ValueId bias_;
  ValueId scale_ = kAbsent;
  ValueId shift_ = kAbsent;
  ValueId residual_ = kAbsent;
  Activation activation_;
  bool regroups_any_;
  bool applies_scale_ = false;  // Otherwise a scale is folded into the weights, and a shift into the bias.
};

}  // namespace

void fuse_epilogues(Graph& graph, const PassContext& context) {
  const std::vector<bool> is_sensitive = find_sensitive_values(graph, Sensitivity::JumpsAndPoles);
  Rewriter(graph, context).apply([&](Rewriter& rewriter, const Node& node) {
    if (node.is(ops::matrix_product) || node.is(ops::convolution))
      Chain(rewriter, node).fuse(is_sensitive[node.outputs[0]]);
  });
}

}  // namespace ndg::core
