#include "graph/build/missing_ops.h"

#include <map>
#include <ranges>

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

constexpr std::string_view kMissing = "(missing)";

// A variadic op needs an input, so a node with none has an op of its own.
const OpDecl& missing_op(bool has_inputs) {
  const auto make = [](std::initializer_list<InputSpec> inputs) {
    auto* op = new OpDecl{.name = std::string(kMissing), .doc = {}};
    return &op->inputs(inputs)
                .attributes({attr::text("op"), attr::text("reason")})
                .on_lists({[](const Values&, const Call& call, Device) -> Value {
                  fail(Status::Unsupported, "it cannot run: {}", call.text("reason"));
                }});
  };
  static const std::array<const OpDecl*, 2> ops = {make({}), make({variadic("inputs", TypeSet::AnyKind)})};
  return *ops.at(has_inputs ? 1 : 0);
}

bool is_missing(const Node& node) { return node.op != nullptr && node.op->name == kMissing; }

void count_missing(const Graph& graph, std::map<std::string, MissingOp>& found) {
  for (const Node& node : graph.nodes) {
    for (const Region& region : node.regions) count_missing(*region.graph, found);
    if (!is_missing(node)) continue;
    const std::string& reason = node.attributes.text("reason");
    ++found.try_emplace(reason, MissingOp{reason, 0, fmt::format("node '{}' ({})", node.name, saved_op_name(node))})
          .first->second.nodes;
  }
}

}  // namespace

Node missing_node(std::string name, std::string op, std::string reason, ValueIds inputs, ValueIds outputs) {
  inputs.erase(std::remove(inputs.begin(), inputs.end(), kAbsent), inputs.end());
  const OpDecl& declaration = missing_op(!inputs.empty());
  return {
      .name = std::move(name),
      .inputs = std::move(inputs),
      .outputs = std::move(outputs),
      .op = &declaration,
      .attributes = Attributes(declaration.attribute_specs, {{"op", std::move(op)}, {"reason", std::move(reason)}})};
}

std::string_view saved_op_name(const Node& node) {
  return is_missing(node) ? node.attributes.text("op") : node.op_name();
}

std::vector<MissingOp> missing_ops(const Graph& graph) {
  std::map<std::string, MissingOp> found;
  count_missing(graph, found);
  const auto values = std::views::values(found);
  std::vector<MissingOp> list(values.begin(), values.end());
  std::ranges::stable_sort(list, std::greater(), &MissingOp::nodes);
  return list;
}

void refuse_missing_ops(const Graph& graph) {
  constexpr size_t kMaxLines = 8;
  const std::vector<MissingOp> missing = missing_ops(graph);
  if (missing.empty()) return;
  std::string message = "the model needs what is not supported:";
  for (const auto& [reason, nodes, first] : missing | std::views::take(kMaxLines))
    message += nodes == 1 ? fmt::format("\n  {}, in {}", reason, first)
                          : fmt::format("\n  {}, in {} nodes, such as {}", reason, nodes, first);
  if (missing.size() > kMaxLines)
    message += fmt::format("\n  and {} more, which `ndgraph inspect` lists", missing.size() - kMaxLines);
  if (std::ranges::any_of(missing, [](const MissingOp& each) { return each.reason.starts_with("unknown op"); }))
    message += "\nAn op of your own can fill the gap: register it under the unknown op's name before loading.";
  throw Error(Status::Unsupported, message);
}

}  // namespace ndg::core
