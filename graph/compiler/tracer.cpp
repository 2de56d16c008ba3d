#include "graph/compiler/tracer.h"

#include <map>

#include "graph/backends/backend.h"
#include "graph/compiler/shape_arithmetic.h"
#include "ops/compose.h"
#include "ops/core/kernel_attributes.h"
#include "ops/core/quantized.h"

namespace ndg::core {
namespace {

bool is_fixed(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_fixed); }

Dims with_last_two_swapped(Dims dims) {
  if (dims.size() >= 2) std::swap(dims[dims.size() - 1], dims[dims.size() - 2]);
  return dims;
}

// transformers starts a cache by joining its first keys to nothing.
Var only_part(const Vars& parts, const Type& joined) {
  const auto is_filled = [](const Var& part) { return !product(part.shape()).is(0); };
  if (std::ranges::count_if(parts, is_filled) != 1) return {};
  const Var& part = *std::ranges::find_if(parts, is_filled);
  return part.dtype() == joined.dtype && part.rank() == joined.rank() && part.shape() == joined.shape ? part : Var();
}

}  // namespace

bool has_fixed_attributes(const Attributes& attributes) {
  return std::ranges::all_of(attributes.specs(), [&](const AttributeSpec& spec) {
    const AttributeValue& value = attributes.get(spec.name);
    return value.type() == AttributeType::Integer
               ? value.as<Dim>().is_fixed()
               : value.type() != AttributeType::Integers || is_fixed(value.as<Dims>());
  });
}

Var Tracer::shared_constant(const NDArray& array) {
  Vars& known = known_[identity_of(array)];
  if (known.empty()) known = {constant(array)};
  return known.front();
}

const NDArray* Tracer::contents_of(const Var& var) {
  const Value& contents = graph().values[var.id()].contents;
  return contents.is_present() ? &contents.dense() : nullptr;
}

const Node* Tracer::producer(const Var& var, ops::Handle op) {
  const auto found = producers_.find(var.id());
  return found != producers_.end() && graph().nodes[found->second].is(op) ? &graph().nodes[found->second] : nullptr;
}

void Tracer::name_new_nodes(const Node& source) {
  for (; named_ < graph().nodes.size(); ++named_) {
    graph().nodes[named_].name = source.name;
    graph().nodes[named_].source_op = source.op_name();
    graph().nodes[named_].is_from_batch_norm = source.op != nullptr && source.op->traits.is_batch_norm;
  }
}

std::optional<Vars> Tracer::folded(const Call& call, const Vars& inputs, const Types& outputs) {
  // A result far larger than its inputs is better made on each run than kept.
  int64_t allowance = 1 << 22;
  Values contents;
  for (const Var& input : inputs) {
    if (input && contents_of(input) == nullptr) return std::nullopt;
    contents.push_back(input ? *contents_of(input) : Value());
    if (input) allowance += 4 * static_cast<int64_t>(contents.back().dense().buffer()->bytes());
  }
  const auto suits = [&](const Type& type) {
    return type.dtype != DType::Utf8 && is_fixed(type.shape) &&
           (call.op().behaviour == Behaviour::View || product(type.shape) <= allowance);
  };
  if (!has_fixed_attributes(call) || !std::ranges::all_of(outputs, suits)) return std::nullopt;
  Vars results;
  for (const Value& result : constants_.fold(call, contents, outputs))
    results.push_back(shared_constant(result.dense()));
  return results;
}

std::optional<Dims> Tracer::evaluate(const Call& call, const ValueIds& inputs, const Type& result, int depth) {
  std::vector<Dims> elements;
  for (const ValueId input : inputs) {
    std::optional<Dims> known = input != kAbsent ? sizes_in(input, depth + 1) : std::nullopt;
    if (!known) return std::nullopt;
    elements.push_back(*std::move(known));
  }
  return evaluate_sizes(call, elements, result);
}

std::optional<Dims> Tracer::sizes_in(ValueId id, int depth) {
  constexpr int kMaxDepth = 64;
  if (const auto found = sizes_.find(id); found != sizes_.end()) return found->second;
  const ValueInfo& info = graph().values[id];
  if (!may_hold_sizes(info.type()) || depth > kMaxDepth) return std::nullopt;
  std::optional<Dims> elements;
  if (info.contents.is_present()) {
    elements.emplace();
    for (const Scalar& element : scalars_of(info.contents.dense())) elements->emplace_back(element.to_int64());
  } else if (info.role == ValueInfo::Role::Input) {
    elements = read_input_(id);
  } else if (const auto found = producers_.find(id); found != producers_.end()) {
    const Node& node = graph().nodes[found->second];
    InputTypes types;
    for (const ValueId input : node.inputs)
      types.push_back(input != kAbsent ? std::optional(graph().values[input].type()) : std::nullopt);
    elements = evaluate(Call(*node.op, types, node.attributes), node.inputs, info.type(), depth);
  }
  return sizes_[id] = elements;
}

// What follows from shapes alone is evaluated at once, since a size that turns out fixed lets more be folded.
std::optional<Vars> Tracer::folded_sizes(const Call& call, const Vars& inputs, const Types& outputs) {
  const Type& type = outputs.front();
  const auto is_known = [&](const Var& input) {
    return input && (from_shapes_.contains(input.id()) || contents_of(input) != nullptr);
  };
  if (inputs.empty() || outputs.size() > 1 || !is_fixed(type.shape) || !may_hold_sizes(type) ||
      !std::ranges::all_of(inputs, is_known))
    return std::nullopt;
  const bool is_final_form = call.op().handle == ops::reshape && producer(inputs[0], ops::integer_list) != nullptr;
  if (is_final_form) return std::nullopt;
  ValueIds ids;
  for (const Var& input : inputs) ids.push_back(input.id());
  const std::optional<Dims> elements = evaluate(call, ids, type, 0);
  if (!elements) return std::nullopt;
  return Vars{reshape(invoke_all(*this, ops::integer_list, {}, {{"values", *elements}, {"dtype", type.dtype}}).front(),
                      type.shape)};
}

Var Tracer::simplified_view(const Call& call, const Var& x, const Type& result) {
  const std::optional<ops::Handle> op = call.op().handle;
  const auto source_of = [&](const Node* node) { return var_of(node->inputs[0]); };
  if (op == ops::permute) {
    const Axes order = permutation_of(call, x.rank());
    if (const Node* inner = producer(x, ops::permute))
      return permute(source_of(inner), permuted(permutation_of(inner->attributes, x.rank()), order));
    return order == all_axes(x.rank()) ? x : Var();
  }
  if (always_equal(x.shape(), result.shape) && (op != ops::narrow || call.size("step").is(1))) return x;
  if (op != ops::reshape) return {};
  if (const Node* inner = producer(x, ops::reshape)) return reshape(source_of(inner), result.shape);

  // Exporters transpose a batch of matrices by flattening the batch, which could force a copy.
  const Node* swap = producer(x, ops::permute);
  const Node* flatten = swap != nullptr ? producer(source_of(swap), ops::reshape) : nullptr;
  if (flatten == nullptr || x.rank() != 3 || permutation_of(swap->attributes, 3) != Axes{0, 2, 1}) return {};
  const Var matrices = source_of(flatten);
  const bool restores_batch = matrices.rank() >= 2 && with_last_two_swapped(matrices.shape()) == result.shape &&
                              matrices.size(-1) == x.size(1) && matrices.size(-2) == x.size(2);
  return restores_batch ? transpose_matrices(matrices) : Var();
}

Var Tracer::with_scalar_as_attribute(const Call& call, const Vars& inputs, const Type& result) {
  if (!is_floating(result.dtype) || inputs.empty() || !inputs[0]) return {};
  if (call.op().handle == ops::pow_scalar && !call.has_input(1) && inputs[0].dtype() == result.dtype) {
    const double exponent = call.number("scalar");
    return exponent == 2 || exponent == 3 ? invoke(exponent == 2 ? ops::square : ops::cube, {inputs[0]}) : Var();
  }
  const ScalarForms& forms = call.op().traits.scalar_forms;
  for (size_t side = 0; side < 2; ++side) {
    const std::optional<ops::Handle> form = side == 0 ? forms.first : forms.second;
    const NDArray* number = form ? contents_of(inputs[side]) : nullptr;
    if (number == nullptr || number->count() != 1) continue;
    const Var& other = inputs[1 - side];
    if (number->dtype() != result.dtype || other.dtype() != result.dtype || other.rank() != result.rank()) continue;
    const Scalar value = scalars_of(*number).front();
    return invoke(*form, {other}, {{"scalar", value}});
  }
  return {};
}

// Only the rows that are taken from a small embedding are widened.
Var Tracer::taken_from_small_weights(const Call& call, const Vars& inputs) {
  const NDArray* table = call.op().handle == ops::take ? contents_of(inputs[0]) : nullptr;
  const std::optional<Constants::Origin> origin = table != nullptr ? constants_.origin_of(*table) : std::nullopt;
  if (!origin || table->shape() != origin->shape || !is_c_contiguous(table->shape(), table->strides())) return {};
  Vars parts;
  for (const Value& part : origin->inputs) parts.push_back(part.is_present() ? shared_constant(part.dense()) : Var());
  const int64_t axis = checked_axis(call.integer("axis"), inputs[0].rank());
  if (origin->op->handle == ops::cast) return cast(take(parts[0], inputs[1], axis), inputs[0].dtype());
  const Attributes& settings = origin->attributes;
  if (!gathers_codes(settings, inputs[0].rank(), axis, settings.integer("axis"))) return {};
  parts.insert(parts.begin() + 1, inputs[1]);
  return invoke(ops::quantized_gather, parts,
                {{"axis", axis},
                 {"quantized_axis", settings.get("axis")},
                 {"block_size", settings.get("block_size")},
                 {"bits", settings.get("bits")},
                 {"dtype", inputs[0].dtype()}});
}

// A take would copy the whole of a table that is not in C order, on each run. An embedding may be the transpose of the
// model's head, and its zero points one number that is broadcast.
Var Tracer::taken_from_view(const Call& call, const Vars& inputs, const Type& result) {
  const NDArray* table = call.op().handle == ops::take ? contents_of(inputs[0]) : nullptr;
  if (table == nullptr || table->rank() != 2 || checked_axis(call.integer("axis"), 2) != 0 || table->count() == 0 ||
      is_c_contiguous(table->shape(), table->strides()))
    return {};
  if (table->strides()[1] == 0 && table->shape()[1] > 1) {
    const Var column = invoke(ops::contiguous, {narrow(inputs[0], 1, 0, 1)});
    return broadcast_to(take(column, inputs[1], 0), result.shape);
  }
  if (!table->is_dense()) return {};
  return invoke(ops::contiguous, {move_axis(take(transpose_matrices(inputs[0]), inputs[1], 1), 0, -1)});
}

// A constant's dequantisation is folded as one call, so that its small form can be found again.
bool Tracer::keeps_whole(const Call& call) const {
  return call.op().handle == ops::dequantize || backend_for(options_.device).supports({call, options_});
}

Vars Tracer::add_op(const Call& call, const Vars& inputs, const Types& outputs) {
  const OpDecl& op = call.op();
  if (op.behaviour != Behaviour::Pure && op.behaviour != Behaviour::View) return Builder::add_op(call, inputs, outputs);
  if (op.handle == ops::fill && outputs[0].rank() > 0 && !call.has_input(0))
    return {broadcast_to(full(*this, {outputs[0].dtype, {}}, call.scalar("value")), outputs[0].shape)};
  if (op.handle == ops::cast && inputs[0].dtype() == outputs[0].dtype) return {inputs[0]};
  if (const Var part = op.handle == ops::concat ? only_part(inputs, outputs[0]) : Var()) return {part};
  if (std::optional<Vars> results = folded(call, inputs, outputs)) return *results;
  if (op.handle == ops::dequantize) return std::get<CompositeBody>(op.body).trace({*this, inputs}, call);
  if (const Var rows = taken_from_small_weights(call, inputs)) return {rows};
  if (const Var rows = taken_from_view(call, inputs, outputs[0])) return {rows};
  // Indices that are stretched, as over the heads of attention, are looked up once.
  if (const Node* stretch =
          op.handle == ops::take && inputs[0].rank() == 1 ? producer(inputs[1], ops::broadcast_to) : nullptr;
      stretch != nullptr && product(outputs[0].shape) != 0)
    return {broadcast_to(take(inputs[0], var_of(stretch->inputs[0]), 0), outputs[0].shape)};
  if (std::optional<Vars> results = folded_sizes(call, inputs, outputs)) return *results;
  const Var simpler = op.behaviour == Behaviour::View ? simplified_view(call, inputs[0], outputs[0])
                                                      : with_scalar_as_attribute(call, inputs, outputs[0]);
  if (simpler) return {simpler};

  std::string key = fmt::format("{} {}", fmt::ptr(&op), static_cast<const Attributes&>(call));
  for (const Var& input : inputs) key += fmt::format(";{}", input.id());
  Vars& results = known_[key];
  if (!results.empty()) return results;
  results = Builder::add_op(call, inputs, outputs);
  for (const Var& result : results) producers_[result.id()] = graph().nodes.size() - 1;
  if (op.handle == ops::integer_list || (op.handle == ops::reshape && from_shapes_.contains(inputs[0].id())))
    from_shapes_.insert(results[0].id());
  return results;
}

}  // namespace ndg::core
