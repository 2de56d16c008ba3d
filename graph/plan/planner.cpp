#include "graph/plan/planner.h"

#include "graph/plan/steps.h"
#include "loops/loops.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

Axes or_c_order(const Axes& order, size_t rank) {
  return order.size() == rank ? order : all_axes(static_cast<int64_t>(rank));
}

// What the copies of results belong to.
const Node& delivery() {
  static const Node* const node = new Node{.op = &Registry::get().at("contiguous")};
  return *node;
}

}  // namespace

View layout_of(const Value& array) {
  return array.is_present() ? View{nullptr, array.dense().dtype(), array.dense().shape(), array.dense().strides()}
                            : View();
}

Values Planner::arrays(const ValueIds& ids) const {
  Values found;
  for (const ValueId id : ids)
    found.push_back(id == kAbsent ? Value() : values_[id].is_present() ? values_[id] : graph_.values[id].contents);
  return found;
}

Call Planner::call() const {
  InputTypes types;
  for (const Value& input : arrays(node_->inputs))
    types.push_back(input.is_present() ? std::optional(type_of(input.dense())) : std::nullopt);
  return {*node_->op, std::move(types), node_->attributes.bound(sizes_)};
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

NDArray Planner::make_output(size_t output, const Axes& order) {
  NDArray array = temporary(*graph_.values[node_->outputs[output]].dtype, output_shape(output), order);
  set_output(output, array);
  return array;
}

NDArray Planner::in_order(const NDArray& array, const Axes& order) {
  if (has_dense_order(layout_of(array), or_c_order(order, array.rank()))) return array;
  NDArray copy = temporary(array.dtype(), array.shape(), order);
  add_copy(array, copy);
  return copy;
}

void Planner::add_copy(const NDArray& from, const NDArray& to) {
  Formula formula;
  plan_program(*this, "copy", formula.finish({cast(formula.input(0, from.dtype()), to.dtype())}), to.shape(), {from},
               {to});
}

void Planner::allow_overwriting(const Value& operand, const NDArray& result, const Values& operands) {
  if (!operand.is_present() || is_constant(operand.dense())) return;
  const NDArray& old = operand.dense();
  const auto shares_memory = [&](const Value& each) {
    return each.is_present() && each.dense().buffer() == old.buffer();
  };
  if (std::ranges::count_if(operands, shares_memory) == 1 && old.buffer()->bytes() == result.buffer()->bytes())
    storage_of_.at(result.buffer().get())->lifetime.may_overwrite = &storage_of_.at(old.buffer().get())->lifetime;
}

void Planner::add_step(std::string_view label, const Values& operands, Kernel kernel) {
  const size_t step = plan_.steps_.size();
  plan_.steps_.push_back({std::move(kernel), plan_.operands_.size(), operands.size(), node_, label});
  plan_.most_operands_ = std::max(plan_.most_operands_, operands.size());
  for (const Value& operand : operands) {
    if (!operand.is_present() || is_constant(operand.dense())) {
      const std::byte* address =
          operand.is_present() ? plan_.constants_.emplace_back(ArrayGuard::read(operand.dense(), options_.device)).data
                               : nullptr;
      plan_.operands_.push_back({Plan::Place::kNoBase, reinterpret_cast<intptr_t>(address)});
      operand_storages_.push_back(nullptr);
      continue;
    }
    Storage& storage = *operand_storages_.emplace_back(storage_of_.at(operand.dense().buffer().get()));
    plan_.operands_.push_back({0, operand.dense().offset() * size_of(operand.dense().dtype())});
    if (!std::exchange(storage.is_used, true)) by_first_use_.emplace_back(&storage)->lifetime.first_step = step;
    storage.lifetime.last_step = step;
  }
}

void Planner::add_input(size_t index, const InputLayout& input) {
  const NDArray& given = input.array;
  Value& value = values_[graph_.inputs[index]] = given;
  if (input.is_constant) return;
  const Extent extent = extent_of(given.shape(), given.strides());
  value = NDArray(given.dtype(), {extent.end - extent.begin}).view(given.shape(), given.strides(), -extent.begin);
  Storage& storage = add_storage(value.dense());
  storage.base = static_cast<int>(1 + index);
  storage.origin = -extent.begin * size_of(given.dtype());
}

// A result is computed where the caller will have it, if it fills memory of its own in C order.
void Planner::add_output(size_t index) {
  NDArray result = arrays({graph_.outputs[index]}).front().dense();
  const bool stays = !is_constant(result) && storage_of_.at(result.buffer().get())->base == 0 &&
                     layout_of(result).is_c_contiguous() &&
                     std::cmp_equal(result.count() * size_of(result.dtype()), result.buffer()->bytes());
  if (!stays) {
    const NDArray copy = temporary(result.dtype(), result.shape());
    add_copy(result, copy);
    result = copy;
  }
  storage_of_.at(result.buffer().get())->base = static_cast<int>(1 + graph_.inputs.size() + index);
  plan_.outputs_.push_back(type_of(result));
}

void Planner::assign_places() {
  std::vector<Lifetime*> in_arena;
  plan_.reads_input_.resize(graph_.inputs.size());
  for (Storage* storage : by_first_use_) {
    if (storage->base == 0) in_arena.push_back(&storage->lifetime);
    if (storage->base > 0 && storage->base <= std::ssize(graph_.inputs)) plan_.reads_input_[storage->base - 1] = true;
  }
  plan_.arena_bytes_ = assign_offsets(in_arena);
  for (size_t i = 0; i < operand_storages_.size(); ++i) {
    if (const Storage* storage = operand_storages_[i])
      plan_.operands_[i] = {storage->base, plan_.operands_[i].offset + storage->lifetime.offset - storage->origin};
  }
}

void Planner::plan(const std::vector<InputLayout>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) add_input(i, inputs[i]);
  for (const Node& node : graph_.nodes) {
    node_ = &node;
    with_context([&] { return node.describe(); }, [&] { plan_node(*this); });
  }
  node_ = &delivery();
  for (size_t i = 0; i < graph_.outputs.size(); ++i) add_output(i);
  assign_places();
}

}  // namespace ndg::core
