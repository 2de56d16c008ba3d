#pragma once

#include <array>
#include <span>
#include <vector>

#include "graph/backends/plan_context.h"
#include "ops/core/handles.h"

namespace ndg::core {

// A back end sees this much of a node. While a graph is traced, the sizes are symbols, and comparing one records a
// guard.
struct NodeView {
  DType dtype() const { return call.input(0).dtype; }
  // Tells whether each of the first `count` inputs is absent, or else is of this dtype and not empty.
  bool has_only(DType dtype, size_t count = SIZE_MAX) const;

  const Call& call;
  const CompileOptions& options;
};

// An entry is one way to run a core op on a device.
struct KernelEntry {
  ops::Handle op;
  // Returns null if the steps that it has added leave nothing to do.
  std::unique_ptr<Kernel> (*prepare)(const NodeView&, PlanContext&);
  // Tells whether the kernel is right for a node, whatever the layouts. Null means that it is for all.
  bool (*supports)(const NodeView&) = nullptr;
  // Tells whether to take it before the later entries, given the sizes, layouts and constants. Null means always.
  bool (*is_fastest)(const NodeView&, const PlanContext&) = nullptr;

  bool takes(const NodeView& node) const { return supports == nullptr || supports(node); }
};

class KernelTable {
 public:
  // An op's entries are tried in the order of their adding.
  void add(const KernelEntry& entry) { by_op_.at(static_cast<size_t>(entry.op)).push_back(entry); }
  std::span<const KernelEntry> entries(const OpDecl& op) const;

  bool supports(const NodeView& node) const;
  // Returns the first entry that supports the node and is preferred for it, or else the last that supports it.
  const KernelEntry& choose(const NodeView& node, const PlanContext& context) const;

 private:
  std::array<std::vector<KernelEntry>, static_cast<size_t>(ops::Count)> by_op_;
};

}  // namespace ndg::core
