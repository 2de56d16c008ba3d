#include "graph/backends/kernel_table.h"

namespace ndg::core {

bool NodeView::has_only(DType dtype, size_t count) const {
  for (size_t i = 0; i < std::min(count, call.input_count()); ++i) {
    if (call.has_input(i) && (call.input(i).dtype != dtype || product(call.input(i).shape) == 0)) return false;
  }
  return true;
}

std::span<const KernelEntry> KernelTable::entries(const OpDecl& op) const {
  return op.handle ? by_op_[static_cast<size_t>(*op.handle)] : std::span<const KernelEntry>();
}

bool KernelTable::supports(const NodeView& node) const {
  return std::ranges::any_of(entries(node.call.op()), [&](const KernelEntry& entry) { return entry.takes(node); });
}

const KernelEntry& KernelTable::choose(const NodeView& node, const PlanContext& context) const {
  const KernelEntry* chosen = nullptr;
  for (const KernelEntry& entry : entries(node.call.op())) {
    if (!entry.takes(node)) continue;
    chosen = &entry;
    if (entry.is_fastest == nullptr || entry.is_fastest(node, context)) break;
  }
  if (chosen == nullptr) fail(Status::Internal, "{} has no kernel for this call", node.options.device);
  return *chosen;
}

}  // namespace ndg::core
