#include "graph/eager/prepared_calls.h"

#include <boost/container_hash/hash.hpp>

#include "graph/compiler/plan/plan.h"
#include "graph/custom/user_ops.h"
#include "graph/eager/composites.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/host_failures.h"
#include "libnd4j/memory/caches.h"
#include "loops/cpu/engine.h"

namespace ndg::core {
namespace {

constexpr size_t kSlots = 256;
constexpr int64_t kMaxCount = 1 << 16;

struct Key {
  const OpDecl* op = nullptr;
  std::string attributes{};
  SmallVector<int64_t, 32> numbers{};

  // Most attributes are integers, which are not worth printing.
  void add(const std::string& name, const AttributeValue& value) {
    const bool is_integer = value.type() == AttributeType::Integer;
    if (is_integer) numbers.push_back(value.as<Dim>().current());
    attributes.append(name).append(is_integer ? "," : "=" + value.key() + ",");
  }

  bool operator==(const Key&) const = default;
  size_t hash() const {
    size_t seed = boost::hash_range(numbers.begin(), numbers.end());
    boost::hash_combine(seed, op);
    if (!attributes.empty()) boost::hash_combine(seed, attributes);
    return seed;
  }
};

struct Prepared {
  std::function<void(std::byte* const*)> loop;  // It takes a null arena, and the first element of each array.
  ShapeInfo result;
};

struct Slot {
  Key key;
  int calls = 0;
  std::shared_ptr<const Prepared> prepared{};
};

using Slots = std::array<std::shared_ptr<Slot>, kSlots>;

View layout_of(const NDArray& array) { return {nullptr, array.dtype(), array.shape(), array.strides()}; }

std::shared_ptr<Prepared> prepare_expression(const Call& call, const Values& inputs) {
  const Loop loop = trace_expression(call);
  if (loop.outputs.size() != 1 || loop.program.uses(Domain::Random)) return nullptr;
  const Shape shape = to_shape(loop.shape);
  if (element_count(shape) == 0) return nullptr;
  const Type& type = loop.outputs.front();
  const Axes order = common_order(inputs, shape);
  const NDArray result(type.dtype, to_shape(type.shape), Device::cpu(),
                       std::ssize(order) == type.rank() ? order : all_axes(type.rank()));
  SmallVector<View, 4> views;
  for (const Value& input : inputs) views.push_back(layout_of(input.dense()));
  View output = layout_of(result);
  restore_reduced_axes(output, loop.program.reduced_axes, static_cast<int>(shape.size()));
  auto loop_over = cpu::prepare(loop.program, {Device::cpu(), shape, {views.data(), views.size()}, {&output, 1}});
  return std::make_shared<Prepared>([loop_over](std::byte* const* bases) { loop_over(bases + 1); },
                                    result.shape_info());
}

// For a body that comes to kernels with no arrays between them, as one that is an expression does.
std::shared_ptr<Prepared> prepare_users(const Call& call, const Values& inputs) {
  struct Compiled {
    Graph source;
    Constants constants{};
    std::optional<Stage> stage{};
    std::optional<Plan> plan{};
  };
  const auto own = std::make_shared<Compiled>(graph_of_one_node(call));
  const Graph& source = own->source;
  if (source.outputs.size() != 1) return nullptr;
  LiveValues live;
  for (size_t i = 0; i < inputs.size(); ++i) live[source.inputs[i]] = {inputs[i]};
  const CompileOptions options{Device::cpu()};
  const Work work(source, source.outputs);
  const Stage& stage = own->stage.emplace(source, work, live, own->constants, options);
  if (stage.outputs.empty()) return nullptr;
  const std::vector<int64_t> sizes = stage.bind(live).value();
  if (own->plan.emplace(stage.graph, sizes, layouts_of(inputs), own->constants, options).arena_bytes() > 0)
    return nullptr;
  const Type type = stage.graph.values[stage.graph.outputs.front()].type();
  const Shape shape = to_shape(bound(type.shape, sizes));
  return std::make_shared<Prepared>([own](std::byte* const* bases) { own->plan->run_steps(bases); },
                                    ShapeInfo(type.dtype, shape, c_strides(shape)));
}

std::shared_ptr<Prepared> prepare(const OpDecl& op, const NamedAttributes& named,
                                  std::span<const Value* const> given) try {
  Binding binding = bind_named(op, given.size(), named);
  if (!binding.attribute_inputs.empty()) return nullptr;
  Values inputs;
  InputTypes types;
  for (const Value* input : given) {
    if (input->dense().count() > kMaxCount) return nullptr;
    types.emplace_back(type_of(inputs.emplace_back(*input).dense()));
  }
  const Call call(op, types, std::move(binding.attributes));
  return op.is_expression() ? prepare_expression(call, inputs) : prepare_users(call, inputs);
} catch (const Error& error) {
  if (error.status() == kInterrupted) throw;
  return nullptr;
}

std::byte* first_element(const BufferAccess& guard, const NDArray& array) {
  return guard.data() + array.offset() * size_of(array.dtype());
}

NDArray run(const Prepared& prepared, std::span<const Value* const> inputs) {
  SmallVector<BufferAccess, 4> guards;
  SmallVector<std::byte*, 6> addresses = {nullptr};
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
  const bool is_users = std::holds_alternative<CompositeBody>(op.body) && user_op_behind(op) != nullptr;
  if (!(op.is_expression() || is_users) || op.behaviour != Behaviour::Pure) return std::nullopt;
  Key key{&op};
  for (const auto& [name, value] : attributes) key.add(name, value);
  for (const Value* input : inputs) {
    if (!input->is_dense() || input->dense().home().is_cuda() || input->dense().dtype() == DType::Utf8)
      return std::nullopt;
    const std::span<const int64_t> words = input->dense().shape_info().words();
    key.numbers.insert(key.numbers.end(), words.begin(), words.end());
    key.numbers.push_back(static_cast<int64_t>(input->dense().dtype()));
  }

  std::shared_ptr<Slot>& place = thread_cache<Slots>()[key.hash() % kSlots];
  if (!place || place->key != key) place = std::make_shared<Slot>(std::move(key));
  const std::shared_ptr<Slot> slot = place;  // A user's code may make calls of its own.
  // The first call goes the usual way, which reports its errors, and may be the only one.
  const bool is_second = slot->calls == 1;
  if (slot->calls < 2) ++slot->calls;
  if (is_second) slot->prepared = prepare(op, attributes, inputs);
  return slot->prepared ? std::optional(run(*slot->prepared, inputs)) : std::nullopt;
}

}  // namespace ndg::core
