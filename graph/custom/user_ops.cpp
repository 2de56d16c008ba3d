#include "graph/custom/user_ops.h"

#include <map>
#include <ranges>
#include <shared_mutex>

#include "ir/suggestions.h"
#include "ops/compose.h"

namespace ndg::core {
namespace {

struct Kept {
  std::unique_ptr<UserOp> op;
  std::weak_ptr<const UserOp> hold{};
};

struct Table {
  std::shared_mutex mutex;
  std::map<const OpDecl*, Kept> kept;
  std::map<std::string, OpHold, std::less<>> published;
};

// The table is never destroyed, like the registry.
Table& table() {
  static auto* const only = new Table;
  return *only;
}

// This lists each name, with what it led to before.
using Changes = std::vector<std::pair<std::string, OpHold>>;
thread_local Changes* changes = nullptr;

Vars padded(const OpDecl& op, Vars inputs) {
  inputs.resize(padded_input_count(op, inputs.size()));
  return inputs;
}

Vars trace_body(const UserOp& op, const Inputs& x, const Call& call) {
  const Vars inputs = padded(op.declaration, x.all);
  const std::shared_ptr<const TracedBody> body = op.body->find(call, inputs);
  return inline_body(*body, x.builder, inputs, body->graph.outputs);
}

// No graph has the op any more. Those that users declare can be traced again.
void release(UserOp* op) {
  for (TracedBodies* bodies : {op->body.get(), op->gradient.get()}) {
    if (bodies != nullptr) bodies->forget_all();
  }
  if (!op->definition.empty()) std::string().swap(op->definition);
}

}  // namespace

void expect_repeatable(const Call& call, const Vars& inputs) {
  Builder apart;
  const Graph graph = apart.finish(apart.call(call.op(), apart.inputs_like(inputs), call));
  if (std::ranges::any_of(graph.nodes, &Node::is_random))
    fail(Status::Unsupported, "it has no gradient, as it is random");
}

Var trace_own_gradient(const UserOp& op, const Backward& at, size_t input) {
  Builder& builder = at.x[input].builder();
  Vars operands = padded(op.declaration, at.x);
  const size_t inputs = operands.size();
  operands.insert(operands.end(), at.y.begin(), at.y.end());
  for (size_t i = 0; i < at.y.size(); ++i)
    operands.push_back(at.dy[i] ? at.dy[i] : broadcast_to(number_like(at.y[i], 0), at.y[i].shape()));
  const std::shared_ptr<const TracedBody> body = op.gradient->find(at.call, operands, at.y.size());
  const ValueIds& gradients = body->graph.outputs;
  require(gradients.size() == inputs, "expected a gradient for each of {} inputs, got {}", inputs, gradients.size());
  Var gradient = inline_body(*body, builder, operands, {gradients[input]}).front();
  if (!is_floating(gradient.dtype())) return {};
  const Dims& own = at.x[input].shape();
  const auto stretches = [](const Dim& from, const Dim& to) { return from == to || from == 1; };
  require(
      gradient.rank() >= std::ssize(own) && std::equal(own.rbegin(), own.rend(), gradient.shape().rbegin(), stretches),
      "the gradient of input {}: expected the shape {} or one that it broadcasts to, got {}", input, own,
      gradient.shape());
  return gradient;
}

Request request_of(const Graph& graph, const Node& node) {
  Request request{node.attributes, {}};
  for (const ValueId id : node.inputs) {
    request.inputs.emplace_back();
    if (id != kAbsent)
      request.inputs.back() = ValueInfo{.dtype = graph.values[id].dtype, .shape = graph.values[id].shape};
  }
  request.inputs.resize(padded_input_count(*node.op, request.inputs.size()));
  return request;
}

size_t padded_input_count(const OpDecl& op, size_t given) { return op.is_variadic() ? given : op.input_specs.size(); }

const OpDecl& keep(std::unique_ptr<UserOp> op) {
  OpDecl& declaration = op->declaration.not_in_nd4j();
  const UserOp& own = *op;
  if (own.body) declaration.composite([&own](const Inputs& x, const Call& call) { return trace_body(own, x, call); });
  if (own.gradient) {
    declaration.gradient([&own](const Backward& at, size_t input) {
      expect_repeatable(at.call, at.x);
      return trace_own_gradient(own, at, input);
    });
  }
  const std::scoped_lock lock(table().mutex);
  table().kept.emplace(&declaration, Kept{std::move(op)});
  return declaration;
}

const UserOp* user_op_behind(const OpDecl& op) {
  if (op.source != nullptr) return user_op_behind(*op.source);
  const std::shared_lock lock(table().mutex);
  const auto found = table().kept.find(&op);
  return found != table().kept.end() ? found->second.op.get() : nullptr;
}

OpHold hold(const OpDecl& op) {
  const UserOp* user = user_op_behind(op);
  if (user == nullptr) return nullptr;
  const std::scoped_lock lock(table().mutex);
  Kept& kept = table().kept.at(&user->declaration);
  OpHold held = kept.hold.lock();
  if (!held) kept.hold = held = OpHold(kept.op.get(), release);
  return held;
}

// A region is the one part of a node that its copies share. An op's node has no other, and this one is empty.
void hold_op_of(Node& node) {
  static const Graph* const empty = new Graph;
  if (const OpHold held = hold(*node.op)) node.regions = {{std::shared_ptr<const Graph>(held, empty), {}}};
}

void publish(const OpDecl& op, bool replaces) {
  require(Registry::get().find(op.name) == nullptr, "a built-in op is named '{}'", op.name);
  OpHold held = hold(op);
  const std::scoped_lock lock(table().mutex);
  OpHold& entry = table().published[op.name];
  require(entry == nullptr || replaces, "an op named '{}' is registered already", op.name);
  if (changes != nullptr) changes->emplace_back(op.name, entry);
  entry.swap(held);
}

void publish_all_or_none(const std::function<void()>& declare) {
  Changes own;
  Changes* const outer = std::exchange(changes, &own);
  try {
    declare();
    changes = outer;
  } catch (...) {
    changes = outer;
    const std::scoped_lock lock(table().mutex);
    for (const auto& [name, before] : std::views::reverse(own)) table().published[name] = before;
    throw;
  }
}

const OpDecl* find_users_op(std::string_view name) {
  const std::shared_lock lock(table().mutex);
  const auto found = table().published.find(name);
  return found != table().published.end() && found->second ? &found->second->declaration : nullptr;
}

const OpDecl& op_named(std::string_view name) {
  const OpDecl* op = Registry::get().find(name);
  if (op == nullptr) op = find_users_op(name);
  if (op == nullptr)
    fail(Status::Unsupported, "unknown op '{}'{}", name, did_you_mean(suggest_op(name, all_named_ops())));
  return *op;
}

std::vector<const OpDecl*> all_named_ops() {
  std::vector<const OpDecl*> ops;
  for (const OpDecl& op : Registry::get().all()) ops.push_back(&op);
  const std::shared_lock lock(table().mutex);
  for (const auto& [name, held] : table().published) {
    if (held) ops.push_back(&held->declaration);
  }
  std::ranges::sort(ops, {}, &OpDecl::name);
  return ops;
}

}  // namespace ndg::core
