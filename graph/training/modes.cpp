#include "graph/training/modes.h"

#include <map>
#include <set>

#include "graph/custom/user_ops.h"
#include "graph/training/users_op_in_training.h"
#include "ops/autodiff/invariants.h"

namespace ndg::core {
namespace {

using Role = ValueInfo::Role;

constexpr std::string_view kMode = "training_mode";

void set_training_mode(Node& node) {
  const size_t mode = node.attributes.index_of(kMode);
  node.attributes.set(mode, true);
  node.attribute_inputs.erase(std::remove_if(node.attribute_inputs.begin(), node.attribute_inputs.end(),
                                             [&](const AttributeInput& each) { return each.attribute == mode; }),
                              node.attribute_inputs.end());
}

// A derived op, such as a gradient, starts with the inputs of its source.
const std::vector<StateUpdate>& state_of(const OpDecl& op) {
  return op.source != nullptr ? state_of(*op.source) : op.state_updates;
}

ValueId input_at(const Node& node, size_t position) {
  return position < node.inputs.size() ? node.inputs[position] : kAbsent;
}

void insert_at(ValueIds& ids, size_t position, ValueId id) {
  ids.insert(ids.begin() + static_cast<ptrdiff_t>(position), id);
}

// This says what a value stands for. A statistic is known everywhere by its id in the outermost graph.
struct Meaning {
  Storage storage = Storage::None;
  ValueId statistic = kAbsent;
};

// Switches one graph or region. A region takes each statistic that it updates as an input, and gives its next value.
class Switcher {
 public:
  Switcher(Graph source, const std::vector<Storage>& storage) : graph(std::move(source)), sources_(sources_of(graph)) {
    for (ValueId id = 0; id < std::ssize(storage); ++id) meanings_[id] = {storage[id], id};
    run();
  }

  Graph graph;
  std::vector<StatisticUpdate> updates;  // They are in the order of each one's first update.

 private:
  // With no `keeps_updates`, its ops only normalise as in training.
  Switcher(Switcher& outer, const Region& region, const std::vector<Meaning>& arguments, bool keeps_updates)
      : graph(*region.graph), outer_(&outer), keeps_updates_(keeps_updates && outer.keeps_updates_) {
    graph.prune();
    sources_ = sources_of(graph);
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      if (graph.values[id].contents.is_present()) meanings_[id] = {Storage::InsideOp};
    }
    auto input = graph.inputs.begin();
    for (const Meaning& argument : arguments) meanings_[*input++] = argument;
    for (const ValueId captured : region.captures) meanings_[*input++] = outer.meaning_of(captured);
    run();
  }

  void run() {
    for (Node& node : std::exchange(graph.nodes, {})) {
      if (node.kind == Node::Kind::Op) with_context([&] { return node.describe(); }, [&] { switch_op(node); });
      if (node.kind == Node::Kind::If) switch_branch(node);
      if (node.kind == Node::Kind::While) switch_loop(node);
      graph.nodes.push_back(std::move(node));
    }
  }

  Meaning meaning_of(ValueId id) const {
    const auto found = id != kAbsent ? meanings_.find(sources_[id]) : meanings_.end();
    return found != meanings_.end() ? found->second : Meaning();
  }

  // Returns a region's input for a statistic. Its node lists that among the inputs.
  ValueId first_of(ValueId statistic) {
    if (outer_ == nullptr) return statistic;
    const auto [known, is_new] = firsts_.try_emplace(statistic);
    if (is_new) known->second = graph.add_value({.role = Role::Input});
    return known->second;
  }

  ValueId& latest_of(ValueId statistic) {
    const auto found = std::ranges::find(updates, statistic, &StatisticUpdate::statistic);
    return found != updates.end() ? found->next : updates.emplace_back(statistic, first_of(statistic)).next;
  }

  // Gives the latest value of a statistic, and makes `next` that.
  ValueId exchange(ValueId statistic, ValueId next) { return std::exchange(latest_of(statistic), next); }

  // A gradient that a builder added repeats the nodes of a branch or a loop, which must not count twice.
  bool is_first_update(const Node& node, ValueId statistic) {
    if (!keeps_updates_) return false;
    Switcher* outermost = this;
    while (outermost->outer_ != nullptr) outermost = outermost->outer_;
    const size_t position = outermost->graph.nodes.size();
    const size_t first_position = outermost->updaters_.try_emplace({node.name, statistic}, position).first->second;
    return node.name.empty() || outer_ == nullptr || first_position == position;
  }

  void update(Node& node, size_t input, ValueId next) {
    const ValueId statistic = meaning_of(node.inputs[input]).statistic;
    if (is_first_update(node, statistic)) node.inputs[input] = exchange(statistic, next);
  }

  void switch_op(Node& node) {
    const std::vector<StateUpdate>& state = state_of(*node.op);
    const auto has = [&](Storage storage) {
      return std::ranges::any_of(
          state, [&](const StateUpdate& each) { return meaning_of(input_at(node, each.input)).storage == storage; });
    };
    if (has(Storage::None)) return;
    require(
        !has(Storage::InsideOp),
        "its running statistics are constants of a user's op, so they cannot be trained; make them inputs of that op");
    if (node.op->has_attribute(kMode)) set_training_mode(node);
    for (const auto& [input, output] : node.op->state_updates) {
      while (node.outputs.size() <= output) node.outputs.push_back(graph.add_value({}));
      update(node, input, node.outputs[output]);
    }
    if (const UserOp* user = user_op_behind(*node.op); user != nullptr && user->body) switch_users_op(node, *user);
  }

  void switch_users_op(Node& node, const UserOp& user) {
    if (node.op == &user.declaration) node.inputs.resize(padded_input_count(*node.op, node.inputs.size()), kAbsent);
    std::vector<Storage> storage;
    for (const ValueId input : node.inputs) storage.push_back(meaning_of(input).storage);
    if (node.op != &user.declaration) return expect_no_modes(user, node, storage);

    const UsersOpInTraining training(graph, node, storage);
    node.op = training.op;
    for (size_t i = 0; i < training.updated.size(); ++i) {
      insert_at(node.outputs, i, graph.add_value({}));
      update(node, training.updated[i], node.outputs[i]);
    }
    if (training.drawing_op == nullptr) return;
    Node& drawing = graph.nodes.emplace_back(node);
    drawing.op = training.drawing_op;
    drawing.outputs = {node.inputs.emplace_back(graph.add_value({}))};
  }

  void switch_branch(Node& node) {
    std::array<Switcher, 2> sides = {Switcher(*this, node.regions[0], {}, true),
                                     Switcher(*this, node.regions[1], {}, true)};
    std::set<ValueId> statistics;
    for (Switcher& side : sides) {
      side.graph.outputs.resize(node.outputs.size());
      for (const StatisticUpdate& each : side.updates) statistics.insert(each.statistic);
    }
    for (const ValueId statistic : statistics) {
      const ValueId before = exchange(statistic, node.outputs.emplace_back(graph.add_value({})));
      for (Region& region : node.regions) region.captures.push_back(before);
      for (Switcher& side : sides) {
        side.graph.inputs.push_back(side.first_of(statistic));
        side.graph.outputs.push_back(side.latest_of(statistic));
      }
    }
    for (size_t i = 0; i < sides.size(); ++i) node.regions[i].graph = sides.at(i).finish();
  }

  void switch_loop(Node& node) {
    std::vector<Meaning> arguments(node.inputs.size());
    for (const size_t position : invariants_of(node)) arguments[position] = meaning_of(node.inputs[position]);
    while (node.outputs.size() < node.carried) node.outputs.push_back(graph.add_value({}));
    for (size_t i = 0; i < node.carried; ++i) meanings_[node.outputs[i]] = arguments[i];
    Switcher body(*this, node.regions[0], arguments, true);
    std::optional<Graph> test;
    if (node.regions.size() > 1) test = Switcher(*this, node.regions[1], arguments, false).graph;
    for (const auto& [statistic, next] : body.updates) {
      const size_t position = node.carried++;
      insert_at(node.outputs, position, graph.add_value({}));
      insert_at(node.inputs, position, exchange(statistic, node.outputs[position]));
      insert_at(body.graph.inputs, position, body.first_of(statistic));
      insert_at(body.graph.outputs, position, next);
      if (test) insert_at(test->inputs, position, test->add_value({.role = Role::Input}));
    }
    node.regions[0].graph = body.finish();
    if (test) node.regions[1].graph = std::make_shared<Graph>(*std::move(test));
  }

  std::shared_ptr<const Graph> finish() { return std::make_shared<Graph>(std::move(graph)); }

  Switcher* outer_ = nullptr;
  bool keeps_updates_ = true;
  ValueIds sources_;
  std::map<ValueId, Meaning> meanings_;
  std::map<ValueId, ValueId> firsts_;
  // A node's name and a statistic map to the position in the outermost graph where it was first updated.
  std::map<std::pair<std::string, ValueId>, size_t> updaters_;
};

// Gives the graph's values that are statistics, of its own ops or of those in its regions.
std::set<ValueId> hoist_from_regions(Graph& graph) {
  std::set<ValueId> statistics;
  const ValueIds sources = sources_of(graph);
  for (Node& node : graph.nodes) {
    if (node.kind == Node::Kind::Op) {
      for (const StateUpdate& each : node.op->state_updates) {
        if (const ValueId input = input_at(node, each.input); input != kAbsent) statistics.insert(sources[input]);
      }
      continue;
    }
    for (Region& region : node.regions) {
      auto body = std::make_shared<Graph>(*region.graph);
      for (const ValueId id : hoist_from_regions(*body)) {
        if (ValueInfo& value = body->values[id]; value.contents.is_present()) {
          region.captures.push_back(graph.add_value(value));
          value.role = Role::Input;
          value.contents = {};
          body->inputs.push_back(id);
        }
        const auto from_end = body->inputs.end() - std::ranges::find(body->inputs, id);
        if (from_end == 0 || from_end > std::ssize(region.captures)) continue;
        const ValueId captured = *(region.captures.end() - from_end);
        statistics.insert(captured < std::ssize(sources) ? sources[captured] : captured);
      }
      region.graph = std::move(body);
    }
  }
  return statistics;
}

}  // namespace

std::vector<Storage> storage_of_constants(const Graph& graph, const ValueIds& frozen) {
  std::vector<Storage> storage;
  storage.reserve(graph.values.size());
  for (const ValueInfo& value : graph.values)
    storage.push_back(value.contents.is_dense() ? Storage::Kept : Storage::None);
  for (const ValueId id : frozen) storage[id] = Storage::None;
  return storage;
}

std::vector<StatisticUpdate> switch_to_training(Graph& graph, const std::vector<Storage>& storage) {
  Switcher switcher(std::move(graph), storage);
  graph = std::move(switcher.graph);
  return std::move(switcher.updates);
}

ValueIds running_statistics(Graph graph) {
  ValueIds statistics;
  for (const StatisticUpdate& each : switch_to_training(graph, storage_of_constants(graph, {})))
    statistics.push_back(each.statistic);
  return statistics;
}

void hoist_statistics(Graph& graph) { hoist_from_regions(graph); }

}  // namespace ndg::core
