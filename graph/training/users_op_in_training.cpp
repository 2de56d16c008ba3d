#include "graph/training/users_op_in_training.h"

#include <map>
#include <set>

#include "graph/build/shape_inference.h"
#include "graph/training/separate_draws.h"
#include "libnd4j/host_failures.h"
#include "ops/autodiff/derived_ops.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/autodiff/noise.h"

namespace ndg::core {
namespace {

// This is one of the op's bodies, in training mode.
struct SwitchedBody {
  SwitchedBody(TracedBody original, const Request& request, const std::vector<Storage>& of_inputs)
      : traced(std::move(original)) {
    const Nesting nesting(traced.graph.nodes.size());
    Graph& graph = traced.graph;
    std::vector<Storage> storage = storage_of_constants(graph, {});
    std::ranges::replace(storage, Storage::Kept, Storage::InsideOp);
    std::map<ValueId, size_t> indices;
    for (size_t index = 0; index < request.inputs.size(); ++index) {
      if (!request.inputs[index]) continue;
      require(indices.size() < graph.inputs.size(), "the op's body has too few inputs");
      const ValueId input = graph.inputs[indices.size()];
      storage[input] = of_inputs[index];
      indices[input] = index;
    }
    for (const auto& [statistic, value] : switch_to_training(graph, storage)) next[indices.at(statistic)] = value;
  }

  TracedBody traced;
  std::map<size_t, ValueId> next;  // The key is the index of the statistic among the inputs.
};

// This is what the bodies that are known so far say of a call's.
struct Forecast {
  Forecast(const UserOp& op, const Request& request, const std::vector<Storage>& storage) {
    for (const std::shared_ptr<const TracedBody>& known : op.body->known_for(request)) {
      const SwitchedBody body(*known, request, storage);
      for (const auto& [index, value] : body.next) updated.insert(index);
      draws = draws.value_or(false) || std::ranges::any_of(body.traced.graph.nodes, &Node::is_random);
    }
  }

  std::set<size_t> updated;
  std::optional<bool> draws;
};

// A variant holds all that the derived ops depend on.
struct Variant {
  const UserOp* user;
  std::vector<Storage> storage;
  std::vector<size_t> updated;

  Vars own_inputs(Vars given) const {
    given.resize(storage.size());
    return given;
  }

  // Its outputs are those of the op in training.
  Graph trace(const Vars& given, const Call& call) const {
    RuleKeeper apart;
    const Vars inputs = apart.inputs_like(own_inputs(given));
    const Request request = request_of(call, inputs);
    SwitchedBody body(*user->body->find(call, inputs), request, storage);
    separate_masks(body.traced.graph);
    ValueIds wanted;
    for (const size_t index : updated) {
      const auto found = body.next.extract(index);
      wanted.push_back(found ? found.mapped() : kAbsent);
    }
    if (!body.next.empty()) {
      fail(Status::Unsupported, "input {} is a running statistic for these types, and was none for those of its graph",
           body.next.begin()->first);
    }
    wanted.insert(wanted.end(), body.traced.graph.outputs.begin(), body.traced.graph.outputs.end());
    Vars results = inline_body(body.traced, apart, inputs, wanted);
    for (size_t i = 0; i < updated.size(); ++i) results[i] = results[i] ? results[i] : inputs[updated[i]];
    return apart.finish(results);
  }

  Var gradient(const Backward& at, size_t input) const {
    if (input >= storage.size()) return {};
    expect_repeatable(at.call, at.x);
    const auto results = [&](const Vars& all) { return Vars(all.begin() + std::ssize(updated), all.end()); };
    return trace_own_gradient(*user, {at.call, own_inputs(at.x), results(at.y), results(at.dy)}, input);
  }

  Vars present_inputs(const Inputs& x) const {
    Vars inputs = own_inputs(x.all);
    std::erase_if(inputs, [](const Var& input) { return !input; });
    return inputs;
  }

  const OpDecl& derive(std::string_view kind, const std::function<void(OpDecl&)>& define) const {
    std::string derivation = fmt::format("{} {} ", kind, updated);
    for (const Storage each : storage) derivation += static_cast<char>(each);
    return derived_op(user->declaration, derivation, storage.size() + 1, [&](OpDecl& derived) {
      derived.name = user->declaration.name;
      define(derived);
    });
  }
};

}  // namespace

UsersOpInTraining::UsersOpInTraining(const Graph& graph, const Node& node, const std::vector<Storage>& storage) {
  const UserOp& user = *user_op_behind(*node.op);
  // Shape inference traces the body for some sizes that the graph allows. What is wrong with it is for a step to
  // report.
  try {
    infer_results(graph, node);
  } catch (const Error& error) {
    if (error.status() == kInterrupted) throw;
  }
  const Forecast forecast(user, request_of(graph, node), storage);
  updated.assign(forecast.updated.begin(), forecast.updated.end());
  const Variant variant{&user, storage, updated};
  if (forecast.draws.value_or(true)) {
    drawing_op = &variant.derive("drawing", [&](OpDecl& derived) {
      derived.behaves(Behaviour::Random).composite([variant](const Inputs& x, const Call& call) {
        return make_draws(x.builder, variant.trace(x.all, call), variant.present_inputs(x));
      });
    });
  }
  op = &variant.derive("training", [&](OpDecl& derived) {
    derived.composite([variant](const Inputs& x, const Call& call) {
      return run_with_draws(x.builder, variant.trace(x.all, call), variant.present_inputs(x),
                            x[variant.storage.size()]);
    });
    if (user.gradient)
      derived.gradient([variant](const Backward& at, size_t input) { return variant.gradient(at, input); });
  });
}

void expect_no_modes(const UserOp& op, const Node& node, const std::vector<Storage>& storage) {
  const OpDecl* first_gradient = node.op;
  while (first_gradient->source != &op.declaration) first_gradient = first_gradient->source;
  Request request{node.attributes, {}};
  for (size_t i = 0; i < std::min(forward_input_count(*first_gradient), node.inputs.size()); ++i)
    request.inputs.push_back(node.inputs[i] != kAbsent ? std::optional(ValueInfo()) : std::nullopt);
  request.inputs.resize(padded_input_count(op.declaration, request.inputs.size()));
  std::vector<Storage> own = storage;
  own.resize(request.inputs.size(), Storage::None);
  const Forecast forecast(op, request, own);
  if (forecast.draws.value_or(false) || !forecast.updated.empty())
    fail(Status::Unsupported, "a loss cannot use the gradient of a user's op that has dropout or a batch norm");
}

}  // namespace ndg::core
