#include "graph/compiler/plan/planner.h"

#include "graph/backends/backend.h"
#include "graph/compiler/fusion/fusion.h"
#include "graph/compiler/plan/folding.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/nodes.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

// The copies of inputs and results belong to this node.
const Node& delivery() {
  static const Node* const node = new Node{.op = &declaration_of(ops::contiguous)};
  return *node;
}

}  // namespace

bool is_pure_loop(const Node& node) {
  return node.kind == Node::Kind::Fused ||
         (node.kind == Node::Kind::Op && node.op->is_expression() && node.op->behaviour == Behaviour::Pure);
}

const ValueIds& loop_inputs(const Node& node) {
  return node.kind == Node::Kind::Fused ? node.regions[0].captures : node.inputs;
}

Call bound_call(const Graph& graph, const Node& node, SizeBinding sizes) {
  InputTypes types;
  for (const ValueId id : node.inputs) {
    types.emplace_back();
    if (id != kAbsent) types.back() = Type{*graph.values[id].dtype, bound(*graph.values[id].shape, sizes)};
  }
  return {*node.op, std::move(types), node.attributes.bound(sizes)};
}

Loop bound_loop(const Graph& graph, const Node& node, SizeBinding sizes) {
  return node.kind == Node::Kind::Fused ? trace_fused(*node.regions[0].graph, sizes)
                                        : trace_expression(bound_call(graph, node, sizes));
}

NDArray array_like(const View& view) {
  const Extent extent = extent_of(view.shape, view.strides);
  return NDArray(view.dtype, {extent.end - extent.begin}).view(view.shape, view.strides, -extent.begin);
}

Values Planner::stored_arrays(const ValueIds& ids) const {
  Values found;
  for (const ValueId id : ids)
    found.push_back(id == kAbsent ? Value() : values_[id].is_present() ? values_[id] : graph_.values[id].contents);
  return found;
}

Values Planner::arrays(const ValueIds& ids) {
  Values found = stored_arrays(ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (found[i].is_present()) found[i] = converted(found[i].dense(), *graph_.values[ids[i]].dtype);
  }
  return found;
}

const Values& Planner::inputs() {
  const auto is_as_declared = [&](const Value& array, ValueId id) {
    return !array.is_present() || array.dtype() == graph_.values[id].dtype;
  };
  if (std::ranges::equal(stored_inputs_, node_->inputs, is_as_declared)) return stored_inputs_;
  if (!converted_inputs_) converted_inputs_ = arrays(node_->inputs);
  return *converted_inputs_;
}

DType Planner::output_dtype(size_t output) const { return stored_dtype(node_->outputs[output]); }

DType Planner::stored_dtype(ValueId id) const {
  return !is_kept_as_half_.empty() && is_kept_as_half_[id] ? half_type_ : *graph_.values[id].dtype;
}

const Node* Planner::only_reader(ValueId id) {
  if (only_readers_.empty()) {
    for (const ValueId output : graph_.outputs) only_readers_[output] = nullptr;
    for (const Node& node : graph_.nodes) {
      for (const ValueId used : node.uses()) {
        if (!only_readers_.emplace(used, &node).second) only_readers_[used] = nullptr;
      }
    }
  }
  return only_readers_[id];
}

Planner::Storage& Planner::add_storage(const NDArray& array) {
  Storage& storage = storages_.emplace_back(
      Storage{.buffer = array.buffer(), .lifetime = {static_cast<int64_t>(array.buffer()->bytes()), 0, 0}});
  return *(storage_of_[array.buffer().get()] = &storage);
}

NDArray Planner::temporary(DType dtype, const Shape& shape, const Axes& order) {
  NDArray array(dtype, shape, Device::cpu(), or_c_order(order, shape.size()));
  add_storage(array);
  return array;
}

NDArray Planner::shared_temporary(const std::string& key, const std::function<NDArray()>& make) {
  Value& array = shared_temporaries_[key];
  if (!array.is_present()) array = make();
  return array.dense();
}

NDArray Planner::make_output(size_t output, const Axes& order, DType dtype) {
  NDArray array = temporary(dtype, output_shape(output), order);
  set_output(output, array);
  return array;
}

NDArray Planner::make_updated(size_t output, const NDArray& old) {
  if (is_constant(old) || !storage_of_.at(old.buffer().get())->is_cache) return PlanContext::make_updated(output, old);
  set_output(output, old);
  return old;
}

NDArray Planner::converted_copy(const NDArray& array, DType dtype, const Axes& order, const Shape& shape) {
  if (!is_constant(array)) return converted_input(array, dtype, order, shape);
  const auto constant = constants().packed<ConvertedConstant>(array, fmt::format("{}{}{}", dtype, order, shape),
                                                              device(), dtype, order, shape, &host_budget_);
  plan_.converted_constants_.push_back(constant);
  return constant->array;
}

void Planner::add_copy(const NDArray& from, const NDArray& to) {
  if (!is_from_gradient(*node_)) return PlanContext::add_copy(from, to);
  const Program program = without_saturation(identity_program(from.dtype()), [&](size_t) { return to.dtype(); });
  add_loop("copy", program, to.shape(), {from}, {to});
}

void Planner::allow_overwriting(const Value& operand, const NDArray& result) {
  if (!operand.is_present() || is_constant(operand.dense())) return;
  const NDArray& old = operand.dense();
  const auto shares_memory = [&](const Value& each) {
    return each.is_present() && each.dense().buffer() == old.buffer();
  };
  if (std::ranges::count_if(bound_operands(), shares_memory) == 1 && old.buffer()->bytes() == result.buffer()->bytes())
    storage_of_.at(result.buffer().get())->lifetime.may_overwrite = &storage_of_.at(old.buffer().get())->lifetime;
}

void Planner::append(std::unique_ptr<Kernel> kernel, const Values& operands) {
  steps_.push_back({std::move(kernel), std::nullopt, operands, node_});
}

void Planner::add_loop(std::string_view name, const Program& program, const Shape& shape, const Values& inputs,
                       const Values& outputs) {
  const size_t earlier = steps_.size();
  PlanContext::add_loop(name, program, shape, inputs, outputs);
  if (takes_any_strides_ && steps_.size() > earlier && element_count(shape) > 0)
    steps_.back().loop = {name, program, shape, inputs.size(), name == "copy" && !program.uses(Primitive::Cast)};
}

void Planner::add_to_plan(PlannedStep& planned) {
  auto& [kernel, loop, operands, node] = planned;
  if (!kernel) {
    const auto first_output = operands.begin() + loop->input_count;
    kernel = prepare_loop(loop->name, loop->program, loop->shape, {operands.begin(), first_output},
                          {first_output, operands.end()});
  }
  const size_t step = plan_.steps_.size();
  plan_.steps_.push_back({std::move(kernel), plan_.operands_.size(), operands.size(), node});
  plan_.max_operands_ = std::max(plan_.max_operands_, operands.size());
  for (const Value& operand : operands) {
    if (!operand.is_present() || is_constant(operand.dense())) {
      const std::byte* address = operand.is_present()
                                     ? plan_.constants_.emplace_back(ArrayAccess::read(operand.dense(), device())).data
                                     : nullptr;
      plan_.operands_.push_back({Plan::Location::kNoBase, reinterpret_cast<intptr_t>(address)});
      operand_storages_.push_back(nullptr);
      continue;
    }
    Storage& storage = *operand_storages_.emplace_back(storage_of_.at(operand.dense().buffer().get()));
    plan_.operands_.push_back({0, operand.dense().offset() * size_of(operand.dense().dtype())});
    if (!std::exchange(storage.is_used, true)) by_first_use_.emplace_back(&storage)->lifetime.first_step = step;
    storage.lifetime.last_step = step;
  }
}

void Planner::add_input(size_t index, const PlanInput& input) {
  const NDArray& given = input.array;
  Value& value = values_[graph_.inputs[index]] = given;
  if (input.is_constant) return;
  value = array_like(layout_of(given));
  Storage& storage = add_storage(value.dense());
  storage.base = static_cast<int>(1 + index);
  storage.origin = value.dense().offset() * size_of(given.dtype());
  storage.is_bound = input.is_bound;
  storage.is_cache = input.is_cache;
}

// A result is computed where the caller will have it, if it fills memory of its own in C order.
void Planner::add_output(size_t index, bool is_bound, const Axes& order) {
  NDArray result = stored_arrays({graph_.outputs[index]}).front().dense();
  if (!order.empty()) result = result.permute(order);
  const DType dtype = *graph_.values[graph_.outputs[index]].dtype;
  const bool stays = result.dtype() == dtype && !is_constant(result) &&
                     storage_of_.at(result.buffer().get())->base == 0 && layout_of(result).is_c_contiguous() &&
                     std::cmp_equal(result.count() * size_of(result.dtype()), result.buffer()->bytes());
  if (!stays) {
    const NDArray copy = temporary(dtype, result.shape(), {});
    add_copy(result, copy);
    result = copy;
  }
  Storage& storage = *storage_of_.at(result.buffer().get());
  storage.base = static_cast<int>(1 + graph_.inputs.size() + index);
  storage.is_bound = is_bound;
  plan_.outputs_.push_back(type_of(result));
}

void Planner::assign_locations() {
  std::vector<Lifetime*> in_arena;
  plan_.input_uses_.resize(graph_.inputs.size());
  for (Storage* storage : by_first_use_) {
    if (storage->base == 0) {
      in_arena.push_back(&storage->lifetime);
      continue;
    }
    const bool is_input = storage->base <= std::ssize(graph_.inputs);
    if (is_input) plan_.input_uses_[storage->base - 1] = storage->is_cache ? Plan::Use::Updated : Plan::Use::Read;
    plan_.externals_.push_back({storage->base, storage->origin, storage->lifetime.bytes, is_input, storage->is_bound});
  }
  plan_.arena_bytes_ = assign_offsets(in_arena);
  for (size_t i = 0; i < operand_storages_.size(); ++i) {
    if (const Storage* storage = operand_storages_[i])
      plan_.operands_[i] = {storage->base, plan_.operands_[i].offset + storage->lifetime.offset - storage->origin};
  }
}

void Planner::plan(const std::vector<PlanInput>& inputs, size_t bound_outputs, std::span<const Axes> output_orders) {
  const Capabilities capabilities = backend().capabilities(options());
  half_type_ = capabilities.float32_storage;
  if (half_type_ != DType::Float32) is_kept_as_half_ = find_half_values(graph_, sizes_);
  takes_any_strides_ = capabilities.takes_any_strides;
  if (takes_any_strides_) concat_parts_ = find_concat_parts(graph_, sizes_);
  for (size_t i = 0; i < inputs.size(); ++i) add_input(i, inputs[i]);
  node_ = &delivery();
  if (capabilities.is_launch_bound) convert_weights(inputs);
  for (const Node& node : graph_.nodes) {
    node_ = &node;
    stored_inputs_ = stored_arrays(node.inputs);
    converted_inputs_.reset();
    if (capabilities.is_launch_bound && fold_node(*this)) continue;
    with_context([&] { return node.describe(); }, [&] { plan_node(*this); });
  }
  node_ = &delivery();
  const size_t results = graph_.outputs.size() - std::ranges::count(inputs, true, &PlanInput::is_cache);
  for (size_t i = 0; i < results; ++i)
    add_output(i, i < bound_outputs, output_orders.empty() ? Axes() : output_orders[i]);
  if (takes_any_strides_)
    eliminate_copies(steps_, [&](const NDArray& array) {
      return !is_constant(array) && storage_of_.at(array.buffer().get())->base == 0;
    });
  for (PlannedStep& step : steps_) with_context([&] { return step.node->describe(); }, [&] { add_to_plan(step); });
  lodge_in_outputs();
  assign_locations();
}

}  // namespace ndg::core
