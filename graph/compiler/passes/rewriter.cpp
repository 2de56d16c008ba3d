#include "graph/compiler/passes/rewriter.h"

#include <cmath>
#include <limits>

#include "graph/backends/backend.h"
#include "ops/registry.h"

namespace ndg::core {

NamedAttributes named_attributes(const Node& node) {
  NamedAttributes named;
  for (const AttributeSpec& spec : node.op->attribute_specs)
    named.emplace_back(spec.name, node.attributes.get(spec.name));
  return named;
}

// A guard is recorded only where the sizes are equal.
bool keeps_shape(const Graph& graph, const Node& node) {
  if (!node.is(ops::reshape) && !node.is(ops::broadcast_to)) return false;
  const Dims& before = *graph.values[node.inputs[0]].shape;
  const Dims& after = *graph.values[node.outputs[0]].shape;
  return std::ranges::equal(before, after, {}, &Dim::current, &Dim::current) && before == after;
}

bool is_near(double value, double expected, DType dtype) {
  const double tolerance =
      dtype == DType::Float64 ? 4 * std::numeric_limits<double>::epsilon() : 2 * std::numeric_limits<float>::epsilon();
  return std::abs(value - expected) <= tolerance * std::abs(expected);
}

Rewriter::Rewriter(Graph& graph, const PassContext& context)
    : graph_(graph),
      context_(context),
      producers_(graph.values.size()),
      last_readers_(graph.values.size()),
      reads_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) producers_[output] = &node;
    for (const ValueId used : node.uses()) {
      ++reads_[used];
      last_readers_[used] = &node;
    }
  }
  for (const ValueId output : graph.outputs) {
    ++reads_[output];
    last_readers_[output] = nullptr;
  }
}

void Rewriter::apply(const std::function<void(Rewriter&, const Node&)>& match) {
  for (const Node& node : graph_.nodes) {
    if (node.kind == Node::Kind::Op) match(*this, node);
  }
  finish();
}

void Rewriter::finish() {
  if (!added_.empty()) {
    std::vector<Node> nodes;
    auto next = added_.begin();
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      for (; next != added_.end() && next->first == index; ++next) nodes.push_back(std::move(next->second));
      nodes.push_back(std::move(graph_.nodes[index]));
    }
    graph_.nodes = std::move(nodes);
  }
  graph_.prune();
}

DType Rewriter::storage_type(DType declared) const {
  return declared == DType::Float32 ? backend_for(options().device).capabilities(options()).float32_storage : declared;
}

InputTypes Rewriter::types(const ValueIds& ids) const {
  InputTypes found;
  for (const ValueId id : ids) found.push_back(id != kAbsent ? std::optional(type(id)) : std::nullopt);
  return found;
}

bool Rewriter::supports(ops::Handle op, InputTypes inputs, const NamedAttributes& attributes) const {
  const OpDecl& declaration = declaration_of(op);
  const Call call(declaration, std::move(inputs), Attributes(declaration.attribute_specs, attributes));
  return backend_for(options().device).supports({call, options()});
}

const Node* Rewriter::producer(ValueId id, ops::Handle op) const {
  const Node* node = producer(id);
  return node != nullptr && node->is(op) ? node : nullptr;
}

const Node* Rewriter::producer(ValueId id) const {
  const Node* node = static_cast<size_t>(id) < producers_.size() ? producers_[id] : nullptr;
  if (node == nullptr || node->kind != Node::Kind::Op) return nullptr;
  const std::vector<InputSpec>& specs = node->op->input_specs;
  const bool has_scalar_as_input = specs.size() == 2 && specs[1].arity == Arity::Optional && node->inputs.size() > 1;
  return has_scalar_as_input ? nullptr : node;
}

const Node* Rewriter::only_reader(ValueId id) const { return reads_[id] == 1 ? last_readers_[id] : nullptr; }

const NDArray* Rewriter::constant(ValueId id) const {
  return id != kAbsent && graph_.values[id].contents.is_present() ? &graph_.values[id].contents.dense() : nullptr;
}

std::optional<double> Rewriter::number(ValueId id) const {
  if (const Node* stretch = producer(id, ops::broadcast_to)) id = stretch->inputs[0];
  const NDArray* array = constant(id);
  if (array == nullptr) return std::nullopt;
  const Extent extent = extent_of(array->shape(), array->strides());
  return extent.end - extent.begin == 1 ? std::optional(scalars_of(array->view({}, {})).front().to_double())
                                        : std::nullopt;
}

Rewriter::Multiple Rewriter::without_factor(ValueId id, ValueId no_further_than) const {
  constexpr double kMaxFactor = 1024;
  Multiple multiple{id};
  while (multiple.x != no_further_than) {
    const Node* times = producer(multiple.x, ops::multiply_scalar);
    const Node* node = times != nullptr ? times : producer(multiple.x, ops::divide_scalar);
    if (node == nullptr || type(node->inputs[0]).dtype != type(id).dtype) return multiple;
    const double scalar = node->attributes.number("scalar");
    const double factor = times != nullptr ? multiple.factor * scalar : multiple.factor / scalar;
    if (!(std::abs(factor) <= kMaxFactor && std::abs(factor) >= 1 / kMaxFactor)) return multiple;
    multiple = {node->inputs[0], factor};
  }
  return multiple;
}

ValueId Rewriter::before_widening(ValueId id) const {
  const Node* cast = producer(id, ops::cast);
  const bool widens = cast != nullptr && type(id).dtype == DType::Float32 && is_half(type(cast->inputs[0]).dtype);
  return widens ? cast->inputs[0] : id;
}

void Rewriter::replace(const Node& node, ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes) {
  Node& changed = graph_.nodes[index_of(node)];
  changed.op = &declaration_of(op);
  changed.attributes = Attributes(changed.op->attribute_specs, attributes);
  changed.inputs = ValueIds(inputs);
}

void Rewriter::retire(const Node& node) {
  for (const ValueId used : node.uses()) {
    if (static_cast<size_t>(used) < last_readers_.size() && last_readers_[used] == &node) last_readers_[used] = nullptr;
  }
}

void Rewriter::name_after(const Node& node, const Node& namesake) {
  graph_.nodes[index_of(node)].name = namesake.name;
  graph_.nodes[index_of(node)].source_op = namesake.source_op;
}

ValueId Rewriter::add_before(const Node& node, ops::Handle handle, const ValueIds& inputs,
                             const NamedAttributes& attributes) {
  const OpDecl& op = declaration_of(handle);
  Values contents;
  for (const ValueId input : inputs) {
    if (constant(input) != nullptr) contents.emplace_back(*constant(input));
  }
  const Call call(op, types(inputs), Attributes(op.attribute_specs, attributes));
  const auto* kernel = std::get_if<KernelBody>(&op.body);
  const Types results = op.is_expression()  ? trace_expression(call).outputs
                        : kernel != nullptr ? kernel->infer(call)
                                            : std::get<ViewBody>(op.body).infer(call);
  if (contents.size() < inputs.size()) return add_before(node, handle, inputs, attributes, results[0]);
  return add_constant(context_.constants.fold(call, contents, results).front().dense());
}

ValueId Rewriter::add_constant(const NDArray& array) {
  return graph_.add_value(
      {.role = ValueInfo::Role::Constant, .dtype = array.dtype(), .shape = to_dims(array.shape()), .contents = array});
}

ValueId Rewriter::add_before(const Node& node, ops::Handle handle, const ValueIds& inputs,
                             const NamedAttributes& attributes, const Type& result) {
  return add_before_all(node, handle, inputs, attributes, {result}).front();
}

ValueIds Rewriter::add_before_all(const Node& node, ops::Handle handle, const ValueIds& inputs,
                                  const NamedAttributes& attributes, const Types& results) {
  const OpDecl& op = declaration_of(handle);
  ValueIds ids;
  for (const Type& result : results) ids.push_back(graph_.add_value({.dtype = result.dtype, .shape = result.shape}));
  added_.emplace(index_of(node), Node{.name = node.name,
                                      .inputs = inputs,
                                      .outputs = ids,
                                      .op = &op,
                                      .attributes = Attributes(op.attribute_specs, attributes),
                                      .source_op = node.source_op});
  return ids;
}

}  // namespace ndg::core
