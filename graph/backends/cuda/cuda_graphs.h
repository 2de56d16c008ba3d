// A plan that runs again is captured as CUDA graphs. Those keep their addresses, so they belong to an arena, and a run
// copies its inputs and results through that.
#pragma once

#include "graph/compiler/plan/plan.h"
#include "libnd4j/index_checks.h"

namespace ndg::core::cuda_backend {

std::unique_ptr<Arena> make_graph_arena(Device device);

// Tells whether the launches that a CUDA graph saves cost more than those copies.
bool gains_from_cuda_graph(const Plan& plan);
void run_as_cuda_graph(const Plan& plan, std::span<std::byte* const> bases, ArenaPool& arenas);

}  // namespace ndg::core::cuda_backend
