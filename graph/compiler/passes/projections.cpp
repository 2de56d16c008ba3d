// Projection fusion. A decoder's step is a few rows through many matrices of weights, and a launch for each norm, gate
// and sum would cost as much as reading those. So each product takes over the RMS norm before it and the activation
// after it, a gate joins the product that it multiplies, and the products of one value, such as Q, K and V, become one.
#include <map>
#include <ranges>

#include "graph/compiler/passes/passes.h"
#include "graph/compiler/small_forms.h"
#include "ops/axes.h"
#include "ops/core/fused/fused.h"

namespace ndg::core {
namespace {

using helpers::Activation;

bool is_decoder(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.is(ops::cached_attention); });
}

// This is a product that may become a projection. Its node gives the result, which comes after any activation or gate.
struct Product {
  const Node* node;
  const Node* namesake;
  ValueId x;
  ValueId gain = kAbsent;
  double epsilon = 0;
  ValueIds weights{};
  ValueIds biases{};  // Each of the weights has one, which may be absent.
  ValueId residual = kAbsent;
  Activation activation{};
  bool is_gated = false;
  bool streams_weights = true;  // Otherwise it has many rows, and gains only from a gate.

  ValueId result() const { return node->outputs[0]; }
  bool ends_with_sums() const { return residual == kAbsent && activation.is_none() && !is_gated; }

  void append_columns(const Product& other) {
    weights.insert(weights.end(), other.weights.begin(), other.weights.end());
    biases.insert(biases.end(), other.biases.begin(), other.biases.end());
  }
};

class Projections {
 public:
  Projections(Graph& graph, const PassContext& context)
      : nodes_(graph.nodes), graph_(graph, context), constants_(context.constants), is_decoder_(is_decoder(graph)) {}

  void fuse() {
    // The products are grouped by the value that they read, and keep the order of their nodes.
    std::map<ValueId, std::vector<Product>> by_input;
    for (const Node& node : nodes_) {
      if (std::optional<Product> product = product_of(node)) by_input[product->x].push_back(*std::move(product));
    }
    for (std::vector<Product>& siblings : by_input | std::views::values) {
      for (Product& product : siblings) take_activation(product);
      join_gates(siblings);
      std::erase_if(siblings, [](const Product& product) { return !product.streams_weights && !product.is_gated; });
      const auto others = std::ranges::stable_partition(siblings, &Product::ends_with_sums);
      const std::span plain(siblings.begin(), others.begin());
      // More than Q, K and V are the keys and values of all the layers' cross-attention, which are kept apart.
      const bool merges = plain.size() == 2 || plain.size() == 3;
      if (merges) merge(plain);
      for (const Product& product : std::span(siblings).subspan(merges ? plain.size() : 0)) replace(product);
    }
    graph_.finish();
  }

 private:
  // Outside a decoder, only weights in blocks that meet a few rows are sure to gain.
  bool gains(const Node& node, const NDArray& weights) const {
    constexpr int64_t kFewRows = 16;
    if (is_decoder_) return true;
    const std::optional<SmallForm> form = small_form_of_any(constants_, weights);
    const Type x = graph_.type(node.inputs[fused::X]);
    return form && form->block_size != 0 && !node.attributes.flag("is_sensitive") &&
           product(slice(x.shape, 0, x.rank() - 1)) <= kFewRows;
  }

  bool is_kept_as_half(const Node& node) const {
    return is_half(graph_.storage_type(graph_.type(node.outputs[0]).dtype));
  }

  std::optional<Product> product_of(const Node& node) {
    if (!node.is(ops::fused_matmul) || node.inputs.size() < fused::InputCount) return std::nullopt;
    const NDArray* weights = graph_.constant(node.inputs[fused::Weights]);
    const ValueId bias = node.inputs[fused::Bias];
    const bool suits = weights != nullptr && weights->rank() == 2 &&
                       (bias == kAbsent || graph_.constant(bias) != nullptr) && node.inputs[fused::Scale] == kAbsent &&
                       node.inputs[fused::Shift] == kAbsent &&
                       node.attributes.integers("order") == all_axes(graph_.type(node.outputs[0]).rank());
    if (!suits) return std::nullopt;
    const bool streams_weights = gains(node, *weights);
    if (!streams_weights && !is_kept_as_half(node)) return std::nullopt;
    const Product product{.node = &node,
                          .namesake = &node,
                          .x = node.inputs[fused::X],
                          .weights = {node.inputs[fused::Weights]},
                          .biases = {bias},
                          .residual = node.inputs[fused::Residual],
                          .activation = fused::activation_of(node.attributes),
                          .streams_weights = streams_weights};
    return is_supported(product) ? std::optional(product) : std::nullopt;
  }

  NamedAttributes attributes_of(const Product& product, const Dims& shape) const {
    NamedAttributes attributes = fused::activation_attributes(product.activation);
    attributes.insert(attributes.end(),
                      {{"shape", shape}, {"epsilon", product.epsilon}, {"is_gated", product.is_gated}});
    return attributes;
  }

  bool is_supported(const Product& product) const {
    return graph_.supports(ops::fused_projection,
                           graph_.types({product.x, kAbsent, kAbsent, product.residual, product.weights.front()}),
                           attributes_of(product, graph_.type(product.result()).shape));
  }

  void take_activation(Product& product) const {
    const Node* next = graph_.only_reader(product.result());
    if (next == nullptr || !product.ends_with_sums() || next->kind != Node::Kind::Op || next->inputs.size() != 1 ||
        next->op->traits.activation == nullptr)
      return;
    Product activated = product;
    activated.node = next;
    activated.activation = next->op->traits.activation(next->attributes);
    if (is_supported(activated)) product = activated;
  }

  void join_gates(std::vector<Product>& siblings) const {
    for (auto gate = siblings.begin(); gate != siblings.end(); ++gate) {
      const Node* times = graph_.only_reader(gate->result());
      if (times == nullptr || !times->is(ops::multiply) || gate->activation.is_none() || gate->is_gated ||
          gate->residual != kAbsent)
        continue;
      const auto up = std::ranges::find_if(siblings, [&](const Product& other) {
        return other.ends_with_sums() && graph_.only_reader(other.result()) == times &&
               always_equal(graph_.type(other.result()).shape, graph_.type(gate->result()).shape);
      });
      if (up == siblings.end()) continue;
      gate->append_columns(*up);
      gate->node = times;
      gate->is_gated = true;
      siblings.erase(up);
      return join_gates(siblings);
    }
  }

  // Returns a constant as a float32 vector, if it varies only along the last axis of the rows.
  ValueId as_gain(const Product& product, ValueId factor) {
    const NDArray* constant = graph_.constant(factor);
    const Dim depth = graph_.type(product.weights.front()).size(0);
    if (constant == nullptr || constant->rank() == 0 || !depth.is(constant->count()) ||
        !depth.is(constant->shape().back()))
      return kAbsent;
    return graph_.add_before(*product.node, ops::cast,
                             {graph_.add_before(*product.node, ops::reshape, {factor}, {{"shape", depth}})},
                             {{"dtype", DType::Float32}});
  }

  // Exporters norm in float32, between casts, and apply the gain before or after the second of those.
  void take_norm(Product& product) {
    const Type rows = graph_.type(product.x);
    ValueId normed = product.x;
    ValueId factor = kAbsent;
    if (const Node* times = graph_.producer(normed, ops::multiply)) {
      const size_t side = graph_.constant(times->inputs[0]) != nullptr ? 0 : 1;
      std::tie(factor, normed) = std::pair(times->inputs[side], times->inputs[1 - side]);
    }
    if (const Node* cast = graph_.producer(normed, ops::cast);
        cast != nullptr && graph_.type(normed).dtype == rows.dtype)
      normed = cast->inputs[0];
    const Node* norm = graph_.producer(normed, ops::rms_norm);
    if (norm == nullptr) return;
    ValueIds operands = norm->inputs;
    operands.resize(3, kAbsent);
    if (operands[2] != kAbsent || (factor == kAbsent) == (operands[1] == kAbsent)) return;
    ValueId x = operands[0];
    if (graph_.type(x).dtype != rows.dtype) x = graph_.before_widening(x);
    if (graph_.type(x).dtype != rows.dtype || !always_equal(graph_.type(x).shape, rows.shape) ||
        checked_axis(norm->attributes.integer("axis"), rows.rank()) != rows.rank() - 1)
      return;
    product.gain = as_gain(product, factor == kAbsent ? operands[1] : factor);
    if (product.gain == kAbsent) return;
    product.x = x;
    product.epsilon = norm->attributes.number("epsilon");
  }

  ValueId joined_bias(const Product& product) {
    if (product.biases.size() == 1 || std::ranges::count(product.biases, kAbsent) == std::ssize(product.biases))
      return product.biases.front();
    ValueIds biases = product.biases;
    for (size_t i = 0; i < biases.size(); ++i) {
      if (biases[i] != kAbsent) continue;
      const Type weights = graph_.type(product.weights[i]);
      biases[i] = graph_.add_before(*product.node, ops::fill, {},
                                    {{"shape", weights.size(1)}, {"value", 0}, {"dtype", weights.dtype}});
    }
    return graph_.add_before(*product.node, ops::concat, biases, {{"axis", 0}});
  }

  // This also has the product take its norm, so it comes before attributes_of.
  ValueIds inputs_of(Product& product) {
    if (product.streams_weights) take_norm(product);
    ValueIds inputs = {product.x, product.gain, joined_bias(product), product.residual};
    inputs.insert(inputs.end(), product.weights.begin(), product.weights.end());
    return inputs;
  }

  void replace(Product product) {
    const ValueIds inputs = inputs_of(product);
    graph_.replace(*product.node, ops::fused_projection, inputs,
                   attributes_of(product, graph_.type(product.result()).shape));
    graph_.name_after(*product.node, *product.namesake);
  }

  void merge(std::span<const Product> siblings) {
    const auto width_of = [&](const Product& product) { return graph_.type(product.weights.front()).size(1); };
    Product all = siblings.front();
    Type type = graph_.type(all.x);
    type.shape.back() = width_of(all);
    for (const Product& product : siblings.subspan(1)) {
      all.append_columns(product);
      type.shape.back() = type.shape.back() + width_of(product);
    }
    const ValueIds inputs = inputs_of(all);
    const ValueId result =
        graph_.add_before(*all.node, ops::fused_projection, inputs, attributes_of(all, type.shape), type);
    Dim start = 0;
    for (const Product& product : siblings) {
      const ValueId part = graph_.add_before(*product.node, ops::narrow, {result},
                                             {{"axis", -1}, {"start", start}, {"count", width_of(product)}});
      start = start + width_of(product);
      graph_.replace(*product.node, ops::reshape, {part}, {{"shape", graph_.type(product.result()).shape}});
    }
  }

  const std::vector<Node>& nodes_;
  Rewriter graph_;
  Constants& constants_;
  bool is_decoder_;
};

}  // namespace

void narrow_residual_sums(Graph& graph, const PassContext& context) {
  if (!is_decoder(graph)) return;
  // Only a sum that is normed, and otherwise only rounded to the dtype of its terms, is changed.
  std::vector<std::vector<const Node*>> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId used : node.uses()) readers[used].push_back(&node);
  }
  Rewriter(graph, context).apply([&](Rewriter& rewriter, const Node& node) {
    if (!node.is(ops::add) || rewriter.type(node.outputs[0]).dtype != DType::Float32) return;
    const ValueId sum = node.outputs[0];
    const ValueIds terms = {rewriter.before_widening(node.inputs[0]), rewriter.before_widening(node.inputs[1])};
    const DType half = rewriter.type(terms[0]).dtype;
    const auto rounds = [&](const Node* reader) {
      return reader->is(ops::cast) && rewriter.type(reader->outputs[0]).dtype == half;
    };
    const auto norms = [&](const Node* reader) { return reader->is(ops::rms_norm) || reader->is(ops::layer_norm); };
    if (!is_half(half) || rewriter.type(terms[1]).dtype != half || std::ranges::count(graph.outputs, sum) != 0 ||
        !std::ranges::all_of(readers[sum], [&](const Node* reader) { return rounds(reader) || norms(reader); }))
      return;
    const ValueId narrow = rewriter.add_before(node, ops::add, terms);
    rewriter.replace(node, ops::cast, {narrow}, {{"dtype", DType::Float32}});
    for (const Node* reader : readers[sum] | std::views::filter(rounds))
      rewriter.replace(*reader, ops::identity, {narrow});
  });
}

void fuse_projections(Graph& graph, const PassContext& context) { Projections(graph, context).fuse(); }

}  // namespace ndg::core
