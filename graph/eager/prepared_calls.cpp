#include "graph/eager/prepared_calls.h"

#include <boost/container_hash/hash.hpp>

#include "graph/backends/backend.h"
#include "graph/compiler/plan/plan.h"
#include "graph/custom/user_ops.h"
#include "graph/eager/composites.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/host_failures.h"
#include "libnd4j/memory/caches.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core {
namespace {

constexpr size_t kMaxCalls = 256;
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
  friend size_t hash_value(const Key& key) {
    size_t seed = boost::hash_range(key.numbers.begin(), key.numbers.end());
    boost::hash_combine(seed, key.op);
    if (!key.attributes.empty()) boost::hash_combine(seed, key.attributes);
    return seed;
  }
};

struct Prepared {
  std::function<void(std::byte* const*)> loop;  // It takes a null arena, and the first element of each array.
  ShapeInfo result;
};

struct SeenCall {
  int count = 0;
  std::shared_ptr<const Prepared> prepared{};
};

struct SeenCalls : LruCache<Key, SeenCall, NoMutex> {
  SeenCalls() : LruCache(kMaxCalls) {}
};

std::shared_ptr<Prepared> prepare_expression(const Call& call, const Values& inputs) {
  const Loop loop = trace_expression(call);
  if (loop.outputs.size() != 1 || loop.program.uses(Domain::Random)) return nullptr;
  const Shape shape = to_shape(loop.shape);
  if (element_count(shape) == 0) return nullptr;
  const Type& type = loop.outputs.front();
  const Axes order = common_order(inputs, shape);
  const NDArray result(type.dtype, to_shape(type.shape), Device::cpu(), or_c_order(order, type.shape.size()));
  const std::shared_ptr<Kernel> kernel =
      backend_for(Device::cpu())
          .prepare_loop("loop", loop.program, LoopLayout(loop.program, shape, inputs, {result}), Device::cpu());
  return std::make_shared<Prepared>([kernel](std::byte* const* bases) { kernel->run({bases + 1}); },
                                    result.shape_info());
}

// This serves a body that comes to kernels with no arrays between them, as one that is an expression does.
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
  const PassContext context{own->constants, options};
  Stage& stage = own->stage.emplace(source, work, live, context);
  optimize(stage.graph, context);
  if (stage.outputs.empty()) return nullptr;
  const std::vector<int64_t> sizes = stage.bind(live).value();
  if (own->plan.emplace(stage.graph, sizes, plan_inputs(inputs), own->constants, options).arena_bytes() > 0)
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

std::byte* first_element(const BufferAccess& access, const NDArray& array) {
  return access.data() + array.offset() * size_of(array.dtype());
}

NDArray run(const Prepared& prepared, std::span<const Value* const> inputs) {
  SmallVector<BufferAccess, 4> accesses;
  SmallVector<std::byte*, 6> addresses = {nullptr};
  for (const Value* input : inputs) {
    const NDArray& array = input->dense();
    addresses.push_back(first_element(accesses.emplace_back(array.buffer(), Device::cpu(), Access::Read), array));
  }
  NDArray result(prepared.result.dtype(), prepared.result.shape());
  if (!std::ranges::equal(result.shape_info().words(), prepared.result.words()))
    result = result.view(prepared.result.shape(), prepared.result.strides());
  addresses.push_back(accesses.emplace_back(result.buffer(), Device::cpu(), Access::Overwrite).data());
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
    if (!input->is_dense() || has_own_memory(input->home()) || input->dense().dtype() == DType::Utf8)
      return std::nullopt;
    const std::span<const int64_t> words = input->dense().shape_info().words();
    key.numbers.insert(key.numbers.end(), words.begin(), words.end());
    key.numbers.push_back(static_cast<int64_t>(input->dense().dtype()));
  }

  auto& calls = thread_cache<SeenCalls>();
  std::shared_ptr<SeenCall> seen = calls.find(key);  // This keeps it, since a user's code may make calls of its own.
  if (!seen) seen = calls.add(std::move(key), std::make_shared<SeenCall>());
  // The first call goes the usual way, which reports its errors, and may be the only one.
  const bool is_second = seen->count == 1;
  if (seen->count < 2) ++seen->count;
  if (is_second) seen->prepared = prepare(op, attributes, inputs);
  return seen->prepared ? std::optional(run(*seen->prepared, inputs)) : std::nullopt;
}

}  // namespace ndg::core
