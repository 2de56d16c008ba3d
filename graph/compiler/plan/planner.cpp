#include "graph/compiler/plan/planner.h"

#include "graph/compiler/plan/folding.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/steps.h"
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

Program identity(DType dtype) {
  Formula formula;
  return formula.finish({formula.input(0, dtype)});
}

Program zeros(DType dtype) {
  Formula formula;
  return formula.finish({formula.convert(0, dtype)});
}

// The GPU converts it, from a copy that it does not keep.
struct ConvertedConstant {
  ConvertedConstant(const NDArray& source, Device gpu, DType dtype, const Axes& order, const Shape& shape)
      : array(dtype, shape, gpu, order) {
    const ArrayAccess on_host = ArrayAccess::read(source);
    const ArrayAccess on_gpu = ArrayAccess::read(NDArray::borrow(on_host, Device::cpu(), nullptr, false), gpu);
    const ArrayAccess whole = ArrayAccess::write(array, gpu);
    if (shape != source.shape()) fill(gpu, whole, 0);
    const View part{whole.data, dtype, source.shape(), whole.strides};
    run_program(for_stored_types(identity(source.dtype()), {source}, {array}),
                {gpu, part.shape, {static_cast<const View*>(&on_gpu), 1}, {&part, 1}});
  }

  NDArray array;
};

}  // namespace

bool is_pure_loop(const Node& node) {
  return node.kind == Node::Kind::Fused ||
         (node.kind == Node::Kind::Op && node.op->is_expression() && node.op->behaviour == Behaviour::Pure);
}

View layout_of(const Value& array) {
  return array.is_present() ? View{nullptr, array.dense().dtype(), array.dense().shape(), array.dense().strides()}
                            : View();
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

DType Planner::stored_type(size_t output) const {
  const ValueId id = node_->outputs[output];
  return !is_narrow_.empty() && is_narrow_[id] ? options_.working_type(DType::Float32) : *graph_.values[id].dtype;
}

Call Planner::call(const Node& node) const {
  InputTypes types;
  for (const ValueId id : node.inputs) {
    types.emplace_back();
    if (id != kAbsent) types.back() = Type{*graph_.values[id].dtype, bound(*graph_.values[id].shape, sizes_)};
  }
  return {*node.op, std::move(types), node.attributes.bound(sizes_)};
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

bool Planner::holds_partial_sums(ValueId id) const {
  return id != kAbsent &&
         stored_arrays({id}).front().dense().shape() != to_shape(bound(*graph_.values[id].shape, sizes_));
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

NDArray Planner::make_output(size_t output, const Axes& order, std::optional<DType> dtype) {
  NDArray array = temporary(dtype.value_or(stored_type(output)), output_shape(output), order);
  set_output(output, array);
  return array;
}

Values Planner::make_outputs(const Axes& order) {
  Values outputs;
  for (size_t i = 0; i < node_->outputs.size(); ++i) outputs.emplace_back(make_output(i, order));
  return outputs;
}

NDArray Planner::in_order(const NDArray& array, const Axes& order) {
  if (has_dense_order(layout_of(array), or_c_order(order, array.rank()))) return array;
  NDArray copy = temporary(array.dtype(), array.shape(), order);
  add_copy(array, copy);
  return copy;
}

NDArray Planner::converted(const NDArray& array, DType dtype, const std::optional<Axes>& order, const Shape& padded) {
  const Shape shape = padded.empty() ? array.shape() : padded;
  const Axes wanted = order ? or_c_order(*order, shape.size()) : memory_order(array.shape(), array.strides());
  if (array.dtype() == dtype && shape == array.shape() && (!order || has_dense_order(layout_of(array), wanted)))
    return array;
  if (is_constant(array)) {
    const auto constant = constants_.packed<ConvertedConstant>(array, fmt::format("{}{}{}", dtype, wanted, shape),
                                                               options_.device, dtype, wanted, shape);
    plan_.converted_constants_.push_back(constant);
    return constant->array;
  }
  NDArray copy = temporary(dtype, shape, wanted);
  if (shape != array.shape()) plan_program(*this, "fill", zeros(dtype), shape, {}, {copy});
  add_copy(array, copy.view(array.shape(), copy.strides()));
  return copy;
}

void Planner::add_copy(const NDArray& from, const NDArray& to) {
  plan_program(*this, "copy", identity(from.dtype()), to.shape(), {from}, {to});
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
  plan_.max_operands_ = std::max(plan_.max_operands_, operands.size());
  for (const Value& operand : operands) {
    if (!operand.is_present() || is_constant(operand.dense())) {
      const std::byte* address =
          operand.is_present() ? plan_.constants_.emplace_back(ArrayAccess::read(operand.dense(), options_.device)).data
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
  NDArray result = stored_arrays({graph_.outputs[index]}).front().dense();
  const DType dtype = *graph_.values[graph_.outputs[index]].dtype;
  const bool stays = result.dtype() == dtype && !is_constant(result) &&
                     storage_of_.at(result.buffer().get())->base == 0 && layout_of(result).is_c_contiguous() &&
                     std::cmp_equal(result.count() * size_of(result.dtype()), result.buffer()->bytes());
  if (!stays) {
    const NDArray copy = temporary(dtype, result.shape());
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

// A replay needs fixed addresses, so the inputs and results go through the arena. That must cost less than it saves.
void Planner::place_copies_for_replay() {
  constexpr int64_t kMinSteps = 5;
  constexpr int64_t kMaxSteps = 20'000;
  constexpr int64_t kBytesWorthAStep = 2 << 20;
  std::vector<Plan::CopyInArena> copies;
  int64_t end = plan_.arena_bytes_;
  for (const Storage* storage : by_first_use_) {
    if (storage->base == 0) continue;
    copies.push_back({storage->base, storage->origin, storage->lifetime.bytes, end});
    end = checked_add(end, rounded_for_arena(storage->lifetime.bytes));
  }
  const int64_t steps = plan_.step_count();
  if (steps < kMinSteps || steps > kMaxSteps || end - plan_.arena_bytes_ > steps * kBytesWorthAStep) return;
  plan_.copies_in_arena_ = std::move(copies);
  plan_.replay_arena_bytes_ = end;
}

void Planner::plan(const std::vector<InputLayout>& inputs) {
  const bool is_on_gpu = options_.device.is_cuda();
  if (options_.working_type(DType::Float32) != DType::Float32) is_narrow_ = find_narrow_values(graph_, sizes_);
  for (size_t i = 0; i < inputs.size(); ++i) add_input(i, inputs[i]);
  for (const Node& node : graph_.nodes) {
    node_ = &node;
    if (!is_on_gpu || !fold_node(*this)) with_context([&] { return node.describe(); }, [&] { plan_node(*this); });
  }
  node_ = &delivery();
  for (size_t i = 0; i < graph_.outputs.size(); ++i) add_output(i);
  assign_places();
  if (is_on_gpu) place_copies_for_replay();
}

}  // namespace ndg::core
