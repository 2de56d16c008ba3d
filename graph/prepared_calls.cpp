#include "graph/prepared_calls.h"

#include <boost/container_hash/hash.hpp>

#include "graph/runner.h"
#include "loops/cpu/engine.h"

namespace ndg::core {
namespace {

constexpr size_t kSlots = 256;
constexpr int64_t kLargestCount = 1 << 16;

struct Key {
  const OpDecl* op = nullptr;
  std::string attributes{};
  SmallVector<int64_t, 32> layouts{};

  bool operator==(const Key&) const = default;
  size_t hash() const {
    size_t seed = boost::hash_range(layouts.begin(), layouts.end());
    boost::hash_combine(seed, op);
    if (!attributes.empty()) boost::hash_combine(seed, attributes);
    return seed;
  }
};

struct Prepared {
  std::function<void(std::byte* const*)> loop;
  ShapeInfo result;
};

struct Slot {
  Key key;
  int calls = 0;
  std::optional<Prepared> prepared{};
};

View layout_of(const NDArray& array) { return {nullptr, array.dtype(), array.shape(), array.strides()}; }

std::optional<Prepared> prepare(const OpDecl& op, const NamedAttributes& named, std::span<const Value* const> given) {
  Binding binding = bind_named(op, given.size(), named);
  if (!binding.attribute_inputs.empty()) return std::nullopt;
  Values inputs;
  InputTypes types;
  SmallVector<View, 4> views;
  for (const Value* input : given) {
    types.emplace_back(type_of(inputs.emplace_back(*input).dense()));
    views.push_back(layout_of(input->dense()));
  }
  const Loop loop = trace_expression(Call(op, types, std::move(binding.attributes)));
  if (loop.outputs.size() != 1 || loop.program.uses(Domain::Random)) return std::nullopt;
  const Shape shape = to_shape(loop.shape);
  if (element_count(shape) == 0 || element_count(shape) > kLargestCount) return std::nullopt;
  const Type& type = loop.outputs.front();
  const Axes order = common_order(inputs, shape);
  const NDArray result(type.dtype, to_shape(type.shape), Device::cpu(),
                       std::ssize(order) == type.rank() ? order : all_axes(type.rank()));
  View output = layout_of(result);
  restore_reduced_axes(output, loop.program.reduced_axes, static_cast<int>(shape.size()));
  return Prepared{cpu::prepare(loop.program, {Device::cpu(), shape, {views.data(), views.size()}, {&output, 1}}),
                  result.shape_info()};
}

std::byte* first_element(const BufferGuard& guard, const NDArray& array) {
  return guard.data() + array.offset() * size_of(array.dtype());
}

NDArray run(const Prepared& prepared, std::span<const Value* const> inputs) {
  SmallVector<BufferGuard, 4> guards;
  SmallVector<std::byte*, 4> addresses;
  for (const Value* input : inputs) {
    const NDArray& array = input->dense();
    addresses.push_back(first_element(guards.emplace_back(array.buffer(), Device::cpu(), Access::Read), array));
  }
  NDArray result(prepared.result.dtype(), prepared.result.shape());
  if (!std::ranges::equal(result.shape_info().words(), prepared.result.words()))
    result = result.view(prepared.result.shape(), prepared.result.strides());
  addresses.push_back(guards.emplace_back(result.buffer(), Device::cpu(), Access::Overwrite).data());
  prepared.loop(addresses.data());
  return result;
}

}  // namespace

std::optional<NDArray> run_prepared(const OpDecl& op, const NamedAttributes& attributes,
                                    std::span<const Value* const> inputs) {
  if (!op.is_expression() || op.behaviour != Behaviour::Pure) return std::nullopt;
  Key key{&op};
  for (const auto& [name, value] : attributes) key.attributes.append(name).append("=").append(value.key()).append(",");
  for (const Value* input : inputs) {
    if (!input->is_present() || input->dense().home().is_cuda() || input->dense().dtype() == DType::Utf8)
      return std::nullopt;
    const std::span<const int64_t> words = input->dense().shape_info().words();
    key.layouts.insert(key.layouts.end(), words.begin(), words.end());
    key.layouts.push_back(static_cast<int64_t>(input->dense().dtype()));
  }

  thread_local std::vector<std::unique_ptr<Slot>> slots(kSlots);
  std::unique_ptr<Slot>& slot = slots[key.hash() % kSlots];
  if (!slot || slot->key != key) slot = std::make_unique<Slot>(std::move(key));
  // The first call goes the usual way, which reports its errors, and may be the only one.
  if (slot->calls < 2 && ++slot->calls == 2) {
    try {
      slot->prepared = prepare(op, attributes, inputs);
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  return slot->prepared ? std::optional(run(*slot->prepared, inputs)) : std::nullopt;
}

}  // namespace ndg::core
