#include "graph/runtime/profile.h"

#include <ranges>

namespace ndg::core {
namespace {

std::string op_of(const Node& node) {
  if (node.kind != Node::Kind::Fused) return std::string(node.op_name());
  return fmt::to_string(fmt::join(node.regions[0].graph->nodes | std::views::transform(&Node::op_name), "+"));
}

}  // namespace

Profile::Clock::time_point Profile::now() const {
  synchronize(device_);
  return Clock::now();
}

void Profile::record(const Node& node, std::string_view kernel, Types results, Clock::time_point start) {
  const Clock::duration duration = now() - start;
  events.push_back({node.name, op_of(node), std::string(kernel), std::move(results), start - origin_, duration});
}

void Profile::record(const Transfer& transfer) {
  const Type bytes{DType::UInt8, {static_cast<int64_t>(transfer.bytes)}};
  events.push_back({"",
                    "transfer",
                    transfer.is_upload ? "upload" : "download",
                    {bytes},
                    transfer.start - origin_,
                    now() - transfer.start});
}

void Profile::outline(const Graph& graph, const Node& node) {
  if (graphs_.empty() || graphs_.back() != &graph) graphs_.push_back(&graph);
  const auto names = [&](const ValueIds& ids) {
    std::vector<std::string> list;
    for (const ValueId id : ids) {
      const std::string& name = graph.values[id].name;
      if (!graph.values[id].contents.is_present())
        list.push_back(name.empty() ? fmt::format("%{}.{}", graphs_.size(), id) : name);
    }
    return list;
  };
  nodes.push_back({node.name, op_of(node), names(node.uses()), names(node.outputs)});
}

}  // namespace ndg::core
