// An integer matmul or convolution takes over the scaling, biases, residual, activation and quantisations that follow
// it, as steps in the order written. Whatever is then computed from each code alone becomes a table of 256 results.
#include <numeric>

#include "graph/compiler/fusion/groups.h"
#include "graph/compiler/passes/passes.h"
#include "graph/compiler/tracer.h"
#include "graph/eager/dispatch.h"
#include "ops/core/fused/integer.h"

namespace ndg::core {
namespace {

using helpers::IntegerStep;
using enum IntegerStep::Kind;

// Finds the nodes that lead from one array of codes to another, element by element, with nothing else read in between.
class Table {
 public:
  Table(const Graph& graph, const Rewriter& rewriter, const Node& quantize)
      : graph_(graph), rewriter_(rewriter), codes_(quantize.outputs[0]) {
    constexpr int64_t kMaxNodesAhead = 96;
    ValueIds known = {codes_};
    int64_t open_reads = rewriter.readers(codes_);
    size_t complete = 0;
    const Node* end =
        &quantize + std::min<int64_t>(kMaxNodesAhead, graph.nodes.data() + graph.nodes.size() - &quantize);
    for (const Node* node = &quantize + 1; node != end && open_reads > 0; ++node) {
      const auto is_known = [&](ValueId id) { return std::ranges::count(known, id) > 0; };
      const int64_t reads = std::ranges::count_if(node->uses(), is_known);
      if (reads == 0) continue;
      const auto is_given = [&](ValueId id) { return is_known(id) || rewriter.number(id).has_value(); };
      if (!std::ranges::all_of(node->uses(), is_given) || !maps_elements(*node)) break;
      nodes_.push_back(node);
      known.push_back(node->outputs[0]);
      if (reads == open_reads && helpers::is_byte(rewriter.type(known.back()).dtype)) complete = nodes_.size();
      open_reads += rewriter.readers(known.back()) - reads;
    }
    nodes_.resize(complete);
  }

  // It is empty if there is no table to be made.
  const std::vector<const Node*>& nodes() const { return nodes_; }

  NDArray results() const {
    const DType dtype = rewriter_.type(codes_).dtype;
    std::vector<int32_t> all_codes(256);
    std::iota(all_codes.begin(), all_codes.end(), helpers::lowest_code(dtype));
    std::unordered_map<ValueId, Value> columns = {
        {codes_, array_of_scalars({all_codes.begin(), all_codes.end()}, dtype, {256})}};
    for (const Node* node : nodes_) {
      Values inputs;
      for (const ValueId id : node->inputs)
        inputs.push_back(id == kAbsent ? Value() : columns.contains(id) ? columns[id] : only_number(id));
      Loop loop = fusion::fusable_loop(graph_, *node).value();
      loop.outputs[0].shape = loop.shape = {256};
      columns[node->outputs[0]] = run_loop(loop, inputs, {Device::cpu()}, {}).front();
    }
    return columns[nodes_.back()->outputs[0]].dense();
  }

 private:
  bool maps_elements(const Node& node) const {
    const std::optional<Loop> loop = fusion::fusable_loop(graph_, node);
    return loop && node.outputs.size() == 1 && loop->program.reduced_axes.none() &&
           !loop->program.uses(Domain::Reduction) && !loop->program.uses(Primitive::Position) &&
           has_fixed_attributes(node.attributes) && always_equal(loop->outputs[0].shape, rewriter_.type(codes_).shape);
  }

  Value only_number(ValueId id) const {
    const Node* stretch = rewriter_.producer(id, ops::broadcast_to);
    return rewriter_.constant(stretch != nullptr ? stretch->inputs[0] : id)->view({}, {});
  }

  const Graph& graph_;
  const Rewriter& rewriter_;
  ValueId codes_;
  std::vector<const Node*> nodes_;
};

class Chain {
 public:
  Chain(const Graph& whole, Rewriter& graph, const Node& head)
      : whole_(whole), graph_(graph), head_(head), is_conv_(head.is(ops::quantized_conv)), value_(head.outputs[0]) {}

  void fuse() {
    constexpr size_t kMaxSteps = 12;
    const Dim columns = type().size(column_axis());
    // A dequantisation, a cast or a view is taken over only with something after it.
    std::vector<const Node*> taken;
    size_t kept = 0;
    for (const Node* next = nullptr; steps_.size() < kMaxSteps && (next = graph_.only_reader(value_)) != nullptr;) {
      const size_t steps_before = steps_.size();
      if (!takes(*next)) break;
      value_ = taken.emplace_back(next)->outputs[0];
      if (steps_.size() > steps_before && steps_.back().kind != Dequantize) kept = taken.size();
      if (!next->is(ops::quantize_elements) || !takes_table(*next, taken)) continue;
      kept = taken.size();
      break;
    }
    if (kept == 0) return;
    taken.resize(kept);
    if (steps_.back().kind == Dequantize) steps_.pop_back();
    for (const Node* node : taken) graph_.retire(*node);

    const Node& last = *taken.back();
    ValueIds inputs = head_.inputs;
    inputs.resize(fused_integer::Bias, kAbsent);
    inputs.push_back(bias_ != kAbsent
                         ? bias_
                         : as_vector(last, graph_.add_constant(array_of_scalars({0}, DType::Int32, {})), columns));
    inputs.insert(inputs.end(), operands_.begin(), operands_.end());
    NamedAttributes attributes = fused_integer::attributes_of(steps_, graph_.type(last.outputs[0]).shape);
    std::ranges::move(named_attributes(head_), std::back_inserter(attributes));
    graph_.replace(last, is_conv_ ? ops::fused_integer_conv : ops::fused_integer_matmul, inputs, attributes);
    graph_.name_after(last, head_);
  }

 private:
  Type type() const { return graph_.type(value_); }
  int64_t column_axis() const { return is_conv_ ? 1 : type().rank() - 1; }
  bool has(IntegerStep::Kind kind) const { return std::ranges::count(steps_, kind, &IntegerStep::kind) > 0; }

  bool add_step(const IntegerStep& step, ValueId operand = kAbsent) {
    if (step.has_operand() && operand == kAbsent) return false;
    steps_.push_back(step);
    if (operand != kAbsent) operands_.push_back(operand);
    return true;
  }

  bool takes(const Node& node) {
    if (graph_.producer(node.outputs.empty() ? kAbsent : node.outputs[0]) == nullptr) return false;
    const Type result = graph_.type(node.outputs[0]);
    if (node.is(ops::reshape))
      return !is_conv_ && !has(AddResidual) && result.rank() > 0 && result.size(-1) == type().size(-1);
    if (node.is(ops::identity)) return true;
    if (!node.op->is_expression() || result.shape != type().shape) return false;
    if (type().dtype == DType::Int32) return takes_from_totals(node, result.dtype);
    if (node.is(ops::quantize_elements) || node.is(ops::dequantize_elements)) return takes_conversion(node);
    if (type().dtype != DType::Float32 || result.dtype != DType::Float32) return false;
    if (node.is(ops::multiply) || node.is(ops::multiply_scalar)) return add_step({Multiply}, per_column(node));
    if (node.is(ops::add) || node.is(ops::add_scalar)) return add_step({Add}, per_column(node)) || takes_residual(node);
    return node.inputs.size() == 1 && node.op->traits.activation != nullptr && !has(Activate) &&
           add_step({.kind = Activate, .activation = node.op->traits.activation(node.attributes)});
  }

  bool takes_from_totals(const Node& node, DType result) {
    if (node.is(ops::cast)) return result == DType::Float32;
    if (!node.is(ops::add) || result != DType::Int32 || bias_ != kAbsent) return false;
    return (bias_ = per_column(node)) != kAbsent;
  }

  bool takes_conversion(const Node& node) {
    const std::optional<CodeScale> codes = code_scale_of(graph_, node);
    const bool quantizes = node.is(ops::quantize_elements);
    return codes && (quantizes || codes->zero_point == steps_.back().zero_point) &&
           add_step({quantizes ? Quantize : Dequantize, codes->dtype, codes->scale, codes->zero_point});
  }

  bool takes_table(const Node& quantize, std::vector<const Node*>& taken) {
    const Table table(whole_, graph_, quantize);
    if (table.nodes().empty()) return false;
    taken.insert(taken.end(), table.nodes().begin(), table.nodes().end());
    return add_step({Lookup}, graph_.add_constant(table.results()));
  }

  ValueId other_input(const Node& node) const { return node.inputs[node.inputs[0] == value_ ? 1 : 0]; }

  ValueId as_vector(const Node& before, ValueId operand, const Dim& columns) {
    const Type own = graph_.type(operand);
    const ValueId flat = graph_.add_before(before, ops::reshape, {operand}, {{"shape", product(own.shape)}});
    if (columns.is_fixed()) return graph_.add_before(before, ops::broadcast_to, {flat}, {{"shape", columns}});
    return graph_.add_before(before, ops::broadcast_to, {flat}, {{"shape", columns}}, {own.dtype, {columns}});
  }

  // Returns the node's other operand with a value for each column, if it varies along no other axis.
  ValueId per_column(const Node& node) {
    const ValueId operand =
        node.inputs.size() > 1
            ? other_input(node)
            : graph_.add_constant(array_of_scalars({node.attributes.scalar("scalar")}, DType::Float32, {}));
    const Type own = graph_.type(operand);
    for (int64_t axis = 0; axis < own.rank(); ++axis) {
      if (axis + type().rank() - own.rank() != column_axis() && !own.shape[axis].is(1)) return kAbsent;
    }
    return own.dtype == type().dtype ? as_vector(node, operand, type().size(column_axis())) : kAbsent;
  }

  bool takes_residual(const Node& node) {
    const ValueId other = other_input(node);
    if (graph_.type(other).dtype != DType::Float32 || graph_.type(other).shape != type().shape) return false;
    const Node* source = graph_.producer(other, ops::dequantize_elements);
    const std::optional<CodeScale> codes = source != nullptr ? code_scale_of(graph_, *source) : std::nullopt;
    return codes ? add_step({AddResidual, codes->dtype, codes->scale, codes->zero_point}, source->inputs[0])
                 : add_step({AddResidual}, other);
  }

  const Graph& whole_;
  Rewriter& graph_;
  const Node& head_;
  bool is_conv_;
  ValueId value_;
  ValueId bias_ = kAbsent;
  helpers::IntegerSteps steps_;
  ValueIds operands_;
};

}  // namespace

void fuse_integer_epilogues(Graph& graph, const PassContext& context) {
  Rewriter(graph, context).apply([&](Rewriter& rewriter, const Node& node) {
    if (node.is(ops::quantized_matmul) || node.is(ops::quantized_conv)) Chain(graph, rewriter, node).fuse();
  });
}

}  // namespace ndg::core
