#include "formats/samediff/contexts.h"

#include <algorithm>

namespace ndg::core::samediff {
namespace {

// This is the context of the values that are in no region that can run.
constexpr Token kNowhere = std::numeric_limits<Token>::min();

void expect_form(bool condition, const Node& node, std::string_view expected) {
  if (!condition) fail(Status::Unsupported, "{}: expected {}", node.describe(), expected);
}

// Returns the side that the first value is on and the second is not, or the other way about.
std::optional<Token> parting_of(const Context& first, const Context& second) {
  std::vector<Token> apart;
  std::ranges::set_symmetric_difference(first, second, std::back_inserter(apart));
  for (const Token token : apart) {
    if (token >= 0 && first.contains(token) && second.contains(token ^ 1)) return token;
  }
  if (apart.size() != 1 || apart[0] < 0) return std::nullopt;
  return first.contains(apart[0]) ? apart[0] : apart[0] ^ 1;
}

}  // namespace

Contexts::Contexts(FramedGraph& framed) : framed_(framed), contexts_(framed.graph.values.size()) {
  for (const Node& node : framed.graph.nodes) {
    const std::optional<Logic> logic = logic_of(node);
    if (!logic) continue;
    const size_t inputs = node.op->input_specs.size();
    expect_form(node.inputs.size() == inputs && std::ranges::count(node.inputs, kAbsent) == 0, node,
                inputs == 1 ? "one input" : "two inputs");
    expect_form(node.outputs.size() == (logic == Logic::Switch ? 2 : 1), node,
                logic == Logic::Switch ? "two outputs" : "one output");
  }
  index_producers();
  cut_back_edges();
  framed.graph.sort_nodes();
  index_producers();
  unify_conditions();
  find_frames();
  // A loop's context may be known only after its exits have been seen.
  for (int pass = 0; !settle(); ++pass) require(pass < 4 * kMaxRegionDepth, "the graph's frames do not nest");
  for (const Node& node : framed.graph.nodes) {
    const bool is_junction = logic_of(node) == Logic::Merge && !back_edges_.contains(node.outputs[0]);
    expect_form(!is_junction || junctions.contains(&node), node, "inputs from the two sides of one condition");
  }
  group_junctions();
}

void Contexts::index_producers() {
  producers_.assign(contexts_.size(), nullptr);
  for (const Node& node : framed_.graph.nodes) {
    for (const ValueId output : node.outputs) producers_[output] = &node;
  }
}

// ND4J also gives each loop a counter that is merged with itself, and that nothing needs.
void Contexts::cut_back_edges() {
  for (Node& node : framed_.graph.nodes) {
    if (logic_of(node) != Logic::Merge) continue;
    const auto closes_loop = [&](ValueId input) { return input == node.outputs[0] || is(input, Logic::NextIteration); };
    if (closes_loop(node.inputs[0])) std::swap(node.inputs[0], node.inputs[1]);
    if (!closes_loop(node.inputs[1])) continue;
    back_edges_[node.outputs[0]] = node.inputs[1];
    node.inputs.pop_back();
  }
}

// TensorFlow gives some of a branch's Switches the condition itself, and the others a copy of it.
void Contexts::unify_conditions() {
  for (Node& node : framed_.graph.nodes) {
    if (logic_of(node) != Logic::Switch) continue;
    const auto is_copy = [&](ValueId value) {
      const Node* maker = producers_[value];
      return maker != nullptr && maker->op->name == "identity" && maker->inputs.size() == 1 &&
             maker->inputs[0] != kAbsent && !framed_.waits.contains(value);
    };
    for (ValueId& condition = node.inputs[1]; is_copy(condition);) condition = producers_[condition]->inputs[0];
  }
}

const Node* Contexts::merge_before(const Node& exit) const {
  const ValueId last = is(exit.inputs[0], Logic::Switch) ? producers_[exit.inputs[0]]->inputs[0] : exit.inputs[0];
  expect_form(frame_of_.contains(producers_[last]) && is(last, Logic::Merge), exit, "one of a loop's carried values");
  return producers_[last];
}

void Contexts::find_frames() {
  const auto named_by = [&](const Node& node) {
    const Token token = -1 - std::ssize(frames_);
    return frame_of_[&node] = &frames_.try_emplace(node.attributes.text("frame"), Frame{token}).first->second;
  };
  for (const Node& node : framed_.graph.nodes) {
    const std::optional<Logic> logic = logic_of(node);
    if (logic == Logic::Enter || logic == Logic::EnterSlices) named_by(node)->enters.push_back(&node);
    if (logic == Logic::EnterSlices) named_by(node)->slices.push_back(&node);
    if (logic == Logic::ExitStack) named_by(node)->stacks.push_back(&node);
    if (logic == Logic::Merge && node.inputs.size() == 1 && back_edges_.at(node.outputs[0]) != node.outputs[0]) {
      expect_form(is(node.inputs[0], Logic::Enter), node, "an Enter beside its NextIteration");
      (frame_of_[&node] = frame_of_.at(producers_[node.inputs[0]]))->merges.push_back(&node);
    }
    if (logic != Logic::Exit) continue;
    Frame& frame = *(frame_of_[&node] = frame_of_.at(merge_before(node)));
    frame.exits.push_back(&node);
    if (!is(node.inputs[0], Logic::Switch)) continue;
    const Node& test = *producers_[node.inputs[0]];
    expect_form(node.inputs[0] == test.outputs[0] && (frame.condition == kAbsent || frame.condition == test.inputs[1]),
                node, "the false side of its loop's one condition");
    loop_conditions_.insert(frame.condition = test.inputs[1]);
  }
  for (auto& [name, frame] : frames_) {
    std::set<const Node*> leaving;
    for (const Node* exit : frame.exits) leaving.insert(merge_before(*exit));
    std::erase_if(frame.merges, [&](const Node* merge) {
      const ValueId next = next_of(*merge);
      return !leaving.contains(merge) && is(next, Logic::Switch) && producers_[next]->inputs[0] == merge->outputs[0];
    });
  }
}

const Frame* Contexts::frame_of(const Node& node) const {
  const auto found = frame_of_.find(&node);
  return found != frame_of_.end() ? found->second : nullptr;
}

Context Contexts::context_of_outputs(const Node& node) {
  Context context;
  const auto include = [&](ValueId value) { context.insert(contexts_[value].begin(), contexts_[value].end()); };
  const std::optional<Logic> logic = logic_of(node);
  if (const Frame* frame = frame_of(node)) {
    for (const Node* enter : frame->enters) include(enter->inputs[0]);
    if (logic != Logic::Exit && logic != Logic::ExitStack) context.insert(frame->token);
    return context;
  }
  std::ranges::for_each(node.uses(), include);
  if (logic != Logic::Merge) return context;
  if (node.inputs.size() == 1) return {kNowhere};
  junctions.erase(&node);
  const std::optional<Token> first = parting_of(of(node.inputs[0]), of(node.inputs[1]));
  if (!first) return {};
  const bool is_true_first = (*first & 1) != 0;
  junctions[&node] = {static_cast<ValueId>(*first / 2), node.inputs[is_true_first ? 0 : 1],
                      node.inputs[is_true_first ? 1 : 0], &node};
  context.erase(*first);
  context.erase(*first ^ 1);
  return context;
}

// Makes one pass, and returns whether nothing changed.
bool Contexts::settle() {
  bool is_settled = true;
  const auto set = [&](ValueId value, Context context) {
    for (auto [wait, end] = framed_.waits.equal_range(value); wait != end; ++wait)
      context.insert(of(wait->second).begin(), of(wait->second).end());
    require(std::ssize(context) <= kMaxRegionDepth, "branches and loops nest more than {} deep", kMaxRegionDepth);
    is_settled = is_settled && context == contexts_[value];
    contexts_[value] = std::move(context);
  };
  for (const auto& [value, awaited] : framed_.waits) {
    if (producers_[value] == nullptr) set(value, {});
  }
  for (const Node& node : framed_.graph.nodes) {
    const Context shared = context_of_outputs(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Context own = shared;
      if (logic_of(node) == Logic::Switch && !is_loop_condition(node.inputs[1]))
        own.insert(side_token(node.inputs[1], i == 1));
      set(node.outputs[i], std::move(own));
    }
  }
  return is_settled;
}

const Node* Contexts::leader_of(const Node* merge) const {
  while (junctions.at(merge).leader != merge) merge = junctions.at(merge).leader;
  return merge;
}

// Walks back through one of a junction's branches, and joins the junctions that got to its nodes first.
void Contexts::claim_branch(const Node* merge, bool side, Owners& owners) {
  const Junction junction = junctions.at(merge);
  const Token token = side_token(junction.condition, side);
  for (ValueIds pending = {side ? junction.if_true : junction.if_false}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    const Node* node = producers_[value];
    if (node == nullptr || !of(value).contains(token) ||
        (is(value, Logic::Switch) && node->inputs[1] == junction.condition))
      continue;
    const auto [owner, is_new] = owners.try_emplace({node, token}, merge);
    if (is_new) {
      std::ranges::copy(node->uses(), std::back_inserter(pending));
      if (back_edges_.contains(value)) pending.push_back(back_edges_.at(value));
    } else if (of(owner->second->outputs[0]) == of(merge->outputs[0])) {
      junctions.at(leader_of(merge)).leader = leader_of(owner->second);
    }
  }
}

void Contexts::group_junctions() {
  Owners owners;
  for (const auto& [merge, junction] : junctions) {
    for (const bool side : {true, false}) claim_branch(merge, side, owners);
  }
  for (auto& [merge, junction] : junctions) junction.leader = leader_of(merge);
}

}  // namespace ndg::core::samediff
