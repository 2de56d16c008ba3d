#pragma once

#include <functional>

#include "graph/backends/kernel_table.h"

namespace ndg::core {

// Prepares a function that takes inputs of any strides as they are, and writes dense outputs in the layout that the op
// declares. It makes any copies that it needs when it runs.
std::unique_ptr<Kernel> strided_kernel(std::string_view name, const NodeView& node, PlanContext& context,
                                       std::function<void(const Operands&, const Call&)> run);

// Adds the entries that are the same for every device, since helpers/ has one function for all.
void add_common_kernels(KernelTable& table);

}  // namespace ndg::core
