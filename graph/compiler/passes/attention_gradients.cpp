// This pass finds attention together with the nodes that reverse mode has written for it, and fuses both. It does not
// trust where those came from, but checks that they compute the pattern's gradients.
#include <bit>
#include <map>
#include <set>

#include "graph/compiler/exactness.h"
#include "graph/compiler/passes/attention.h"
#include "graph/compiler/passes/passes.h"
#include "ops/core/fused/attention.h"
#include "ops/core/kernel_attributes.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

// A gate is an array of flags, and the value that these have where a gradient passes.
using Gate = std::pair<ValueId, bool>;

// The gradient of a scale, a cast, a mask or dropout multiplies by a number, and gives zeros where a gate is shut.
struct Linear {
  bool is_near(const Linear& other) const {
    constexpr double kTolerance = 1e-6;
    return gates == other.gates && std::abs(factor - other.factor) <= kTolerance * std::abs(other.factor);
  }

  double factor = 1;
  std::set<Gate> gates{};
};

// This is what an instruction's value is known to be: a number, flags, or a linear function of the gradient.
using Term = std::variant<std::monostate, double, Gate, Linear>;

double number_of(const Instruction& constant) {
  const DType dtype = compute_type(constant.dtype);
  if (dtype == DType::Float32) return std::bit_cast<float>(static_cast<uint32_t>(constant.immediate));
  return dtype == DType::Float64 ? std::bit_cast<double>(constant.immediate) : static_cast<double>(constant.immediate);
}

Term term_of(const Instruction& each, const std::vector<Term>& earlier) {
  const auto as = [&]<typename Kind>(size_t i, const Kind&) { return std::get_if<Kind>(&earlier[each.sources.at(i)]); };
  const auto is_zero = [&](size_t i) { return as(i, 0.0) != nullptr && *as(i, 0.0) == 0; };
  if (each.is_constant()) return number_of(each);
  if (each.primitive == Primitive::Cast)
    return is_floating(each.dtype) == (as(0, Gate()) == nullptr) ? earlier[each.sources[0]] : Term();
  if (each.primitive == Primitive::Equal && as(0, Gate()) != nullptr && is_zero(1))
    return Gate(as(0, Gate())->first, !as(0, Gate())->second);
  for (size_t side = 0; side < 2; ++side) {
    const bool divides = each.primitive == Primitive::Divide && side == 0;
    if ((each.primitive == Primitive::Multiply || divides) && as(1 - side, 0.0) != nullptr) {
      const double factor = divides ? 1 / *as(1, 0.0) : *as(1 - side, 0.0);
      if (const double* number = as(side, 0.0)) return *number * factor;
      if (const Linear* linear = as(side, Linear())) return Linear{linear->factor * factor, linear->gates};
    }
    if (each.primitive == Primitive::Choose && as(0, Gate()) != nullptr && as(1 + side, Linear()) != nullptr &&
        is_zero(2 - side)) {
      Linear gated = *as(1 + side, Linear());
      gated.gates.emplace(as(0, Gate())->first, as(0, Gate())->second == (side == 0));
      return gated;
    }
  }
  return {};
}

// Its inputs are the softmax's result, and the gradient of that.
bool is_softmax_gradient(const Node& node) {
  return node.kind == Node::Kind::Op && node.op->source != nullptr && node.op->source->handle == ops::softmax &&
         node.op->is_expression() && node.inputs.size() == 2;
}

class GradientFusion {
 public:
  GradientFusion(Graph& graph, const PassContext& context)
      : whole_(graph),
        meets_jump_(find_sensitive_values(graph, Sensitivity::Jumps)),
        readers_(graph.values.size()),
        producers_(graph.values.size()),
        graph_(graph, context) {
    for (const Node& node : graph.nodes) {
      for (const ValueId used : node.uses()) readers_[used].push_back(&node);
      for (const ValueId output : node.outputs) producers_[output] = &node;
    }
  }

  // A graph that gives only gradients has lost the second matmul of its last attention, from which the pattern is
  // found. Returns the matmul that gives the weights' gradient, and the weights, for each such.
  std::map<const Node*, ValueId> find_unfinished(const Graph& graph) const {
    std::map<const Node*, ValueId> found;
    for (const Node& node : graph.nodes) {
      const Node* of_weights = is_softmax_gradient(node) ? product_before(node.inputs[1]) : nullptr;
      if (of_weights == nullptr) continue;
      ValueId weights = node.inputs[0];
      for (const Node* reader : readers_[of_weights->inputs[0]]) {
        const Node* view = reader->is(ops::matrix_product) ? graph_.producer(reader->inputs[0], ops::permute) : nullptr;
        if (view != nullptr && reader->inputs[1] == of_weights->inputs[0]) weights = view->inputs[0];
      }
      const auto mixes = [&](const Node* reader) {
        return reader->is(ops::matrix_product) && reader->inputs[0] == weights;
      };
      if (std::ranges::none_of(readers_[weights], mixes) && producers_[weights] < of_weights &&
          graph_.type(weights).shape == graph_.type(of_weights->outputs[0]).shape)
        found.emplace(of_weights, weights);
    }
    return found;
  }

  void fuse_all() {
    graph_.apply([&](Rewriter&, const Node& node) {
      const std::optional<AttentionPattern> forward = find_attention(graph_, node, Readers::Any);
      if (!forward || forward->regroups() || meets_jump_[node.outputs[0]]) return;
      if (const std::optional<Gradients> backward = find_gradients(node, *forward)) fuse(node, *forward, *backward);
    });
  }

 private:
  // These are the nodes that give the gradients of the queries, the keys and the values. Any may be null.
  struct Gradients {
    ValueId of_result = kAbsent;
    std::array<const Node*, 3> nodes{};
  };

  // Returns what a node makes of a linear function that it reads as `value`, if that is another.
  std::optional<Linear> through(const Node& node, ValueId value, const Linear& so_far) const {
    if (keeps_shape(whole_, node)) return so_far;
    if (node.kind != Node::Kind::Op || !node.op->is_expression() || node.outputs.size() != 1 ||
        graph_.type(node.outputs[0]).shape != graph_.type(value).shape)
      return std::nullopt;
    const Program program = trace_expression(Call(*node.op, graph_.types(node.inputs), node.attributes)).program;
    const auto input_term = [&](ValueId input) -> Term {
      if (input == value) return so_far;
      if (graph_.type(input).dtype == DType::Bool) return Gate(input, true);
      const std::optional<double> number = graph_.number(input);
      return number ? Term(*number) : Term();
    };
    std::vector<Term> terms;
    terms.reserve(program.instructions.size());
    for (const Instruction& each : program.instructions)
      terms.push_back(each.primitive == Primitive::Input ? input_term(node.inputs[each.immediate])
                                                         : term_of(each, terms));
    const Linear* result = std::get_if<Linear>(&terms[program.outputs[0]]);
    return result != nullptr ? std::optional(*result) : std::nullopt;
  }

  // Follows a value through its only readers, and returns the last value that is the expected function of it.
  ValueId after(ValueId value, const Linear& expected) const {
    ValueId found = kAbsent;
    for (std::optional<Linear> so_far = Linear(); so_far;) {
      if (so_far->is_near(expected)) found = value;
      const Node* reader = graph_.only_reader(value);
      so_far = reader != nullptr ? through(*reader, value, *so_far) : std::nullopt;
      if (so_far) value = reader->outputs[0];
    }
    return found;
  }

  bool are_transposes(ValueId a, ValueId b) const {
    const auto source_and_order = [&](ValueId id, Axes order) {
      while (const Node* view = graph_.producer(id, ops::permute)) {
        order = permuted(permutation_of(view->attributes, std::ssize(order)), order);
        id = view->inputs[0];
      }
      return std::pair(id, order);
    };
    return source_and_order(a, last_two_swapped(graph_.type(a).rank())) ==
           source_and_order(b, all_axes(graph_.type(b).rank()));
  }

  // Returns the matmul that has a gradient on one side, and the transpose of an operand on the other.
  const Node* product_of(ValueId gradient, size_t side, ValueId operand) const {
    const auto found = std::ranges::find_if(readers_[gradient], [&](const Node* node) {
      return node->is(ops::matrix_product) && node->inputs[side] == gradient &&
             are_transposes(operand, node->inputs[1 - side]);
    });
    return found != readers_[gradient].end() ? *found : nullptr;
  }

  const Node* producer_of(ValueId id) const {
    return static_cast<size_t>(id) < producers_.size() ? producers_[id] : nullptr;
  }

  // The derivative of an element-wise op reads the gradient as its last input.
  bool passes_gradient_on(const Node* node) const {
    return node != nullptr && node->kind == Node::Kind::Op && !node->inputs.empty() && node->inputs.back() != kAbsent &&
           (node->op->is_expression() || keeps_shape(whole_, *node));
  }

  // Returns the matmul from which a gradient comes through such nodes.
  const Node* product_before(ValueId gradient) const {
    const Node* node = producer_of(gradient);
    while (passes_gradient_on(node)) node = producer_of(node->inputs.back());
    return node != nullptr && node->is(ops::matrix_product) ? node : nullptr;
  }

  std::optional<Gradients> find_gradients(const Node& node, const AttentionPattern& forward) const {
    const ValueId weights = forward.softmax->outputs[0];
    const auto found = std::ranges::find_if(readers_[weights], [&](const Node* reader) {
      return is_softmax_gradient(*reader) && reader->inputs[0] == weights &&
             reader->attributes.integer("axis") == forward.softmax->attributes.integer("axis");
    });
    if (found == readers_[weights].end()) return std::nullopt;
    const Node& of_softmax = **found;
    const Node* of_weights = product_before(of_softmax.inputs[1]);
    Linear above{forward.dropout_scale};
    if (forward.survivors != kAbsent) above.gates.emplace(forward.survivors, true);
    if (forward.is_nan != kAbsent) above.gates.emplace(forward.is_nan, false);
    if (of_weights == nullptr || !are_transposes(forward.values, of_weights->inputs[1]) ||
        after(of_weights->outputs[0], above) != of_softmax.inputs[1] ||
        graph_.type(of_weights->inputs[0]).shape != graph_.type(node.outputs[0]).shape)
      return std::nullopt;

    Linear below{forward.score_scale};
    for (const AttentionPattern::Mask& mask : forward.masks) {
      if (mask.fill) below.gates.emplace(mask.array, !mask.fills_where_true);
    }
    const ValueId of_dots = after(of_softmax.outputs[0], below);
    if (of_dots == kAbsent) return std::nullopt;
    Gradients gradients{of_weights->inputs[0]};
    int products = 0;
    for (const size_t side : {fused::Queries, fused::Keys}) {
      const Node* product = product_of(of_dots, side, forward.dots->inputs[1 - side]);
      if (product == nullptr) continue;
      const ValueId unscaled =
          after(product->outputs[0], {side == fused::Queries ? forward.query_scale : forward.key_scale});
      if (unscaled == kAbsent) return std::nullopt;
      gradients.nodes.at(side) = producers_[unscaled];
      ++products;
    }
    gradients.nodes[fused::Values] = product_of(gradients.of_result, 1, node.inputs[0]);
    // Any other reader would need the whole matrix after all, as the gradient of a bias does.
    return products > 0 && products == graph_.readers(of_dots) ? std::optional(gradients) : std::nullopt;
  }

  // The gradient of a cast to a half type widens a half, which can then be read itself.
  ValueId in_dtype(const Node& reader, ValueId gradient, DType dtype) {
    if (graph_.type(gradient).dtype == dtype) return gradient;
    if (const Node* node = producer_of(gradient);
        passes_gradient_on(node) && graph_.type(node->inputs.back()).dtype == dtype) {
      const std::optional<Linear> map = through(*node, node->inputs.back(), {});
      if (map && map->is_near({})) return node->inputs.back();
    }
    return graph_.add_before(reader, ops::cast, {gradient}, {{"dtype", dtype}});
  }

  void fuse(const Node& node, const AttentionPattern& forward, const Gradients& backward) {
    const Node* first = nullptr;
    for (const Node* each : backward.nodes) {
      if (each != nullptr && meets_jump_[each->outputs[0]]) return;
      if (each != nullptr && (first == nullptr || each < first)) first = each;
    }
    const Type result = graph_.type(node.outputs[0]);
    const Dims batch = batch_of(result);
    NamedAttributes attributes = forward.attributes();
    attributes.emplace_back("keeps_statistics", true);
    if (first < &node || batch != forward.last_batch) return;
    ValueIds inputs = before_widening(graph_, node, {forward.queries, forward.keys, forward.values}, attributes);
    if (!graph_.supports(ops::fused_attention, graph_.types(inputs), attributes)) return;
    const DType dtype = graph_.type(inputs[0]).dtype;
    const ValueId of_result = in_dtype(*first, backward.of_result, dtype);
    const auto [bias, kept] = forward.masking(graph_, node, batch);
    inputs.insert(inputs.end(), {bias, kept, kAbsent, forward.survivors});
    const Type statistics{DType::Float32, joined(joined({2}, batch), {result.size(-2)})};
    const ValueIds results =
        graph_.add_before_all(node, ops::fused_attention, inputs, attributes, {{dtype, result.shape}, statistics});
    give_instead(graph_, node, results[0]);

    Types types;
    for (size_t i = 0; i < backward.nodes.size(); ++i)
      types.push_back({dtype, joined(batch, matrix_of(graph_.type(inputs[i])))});
    inputs.insert(inputs.end(), {results[0], results[1], of_result});
    const ValueIds gradients = graph_.add_before_all(*first, ops::fused_attention_gradient, inputs, attributes, types);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (backward.nodes.at(i) != nullptr) give_instead(graph_, *backward.nodes.at(i), gradients[i]);
    }
  }

  const Graph& whole_;
  std::vector<bool> meets_jump_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<const Node*> producers_;  // The rewriter's leave out the derivatives of ops with one input.
  Rewriter graph_;
};

// Nothing reads the new nodes, so those that are not fused go again.
void add_second_matmuls(Graph& graph, const std::map<const Node*, ValueId>& unfinished) {
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    const auto add = [&](ops::Handle handle, const ValueIds& inputs, const NamedAttributes& attributes,
                         const Type& type) {
      const OpDecl& op = declaration_of(handle);
      const ValueId result = graph.add_value({.dtype = type.dtype, .shape = type.shape});
      nodes.push_back({.name = node.name,
                       .inputs = inputs,
                       .outputs = {result},
                       .op = &op,
                       .attributes = Attributes(op.attribute_specs, attributes)});
      return result;
    };
    if (const auto found = unfinished.find(&node); found != unfinished.end()) {
      const Type transposed = graph.values[node.inputs[1]].type();
      const Axes order = last_two_swapped(transposed.rank());
      const ValueId values =
          add(ops::permute, {node.inputs[1]}, {{"axes", order}}, {transposed.dtype, permuted(transposed.shape, order)});
      add(ops::matrix_product, {found->second, values}, {}, graph.values[node.inputs[0]].type());
    }
    nodes.push_back(node);
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void fuse_attention_gradients(Graph& graph, const PassContext& context) {
  graph.prune();
  if (std::ranges::none_of(graph.nodes, is_softmax_gradient)) return;
  const std::map<const Node*, ValueId> unfinished = GradientFusion(graph, context).find_unfinished(graph);
  add_second_matmuls(graph, unfinished);
  GradientFusion(graph, context).fuse_all();
}

}  // namespace ndg::core
