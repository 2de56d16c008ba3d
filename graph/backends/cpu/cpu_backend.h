#pragma once

#include "graph/backends/backend.h"
#include "graph/compiler/passes/pipeline.h"

namespace ndg::core::cpu_backend {

const Backend& get();

// Each file adds the entries of its ops. The table is whole without oneDNN's, which come first where they are faster.
void add_attention_kernels(KernelTable& table);
void add_conv_kernels(KernelTable& table);
void add_gather_kernels(KernelTable& table);
void add_gemm_kernels(KernelTable& table);
void add_integer_kernels(KernelTable& table);
void add_norm_kernels(KernelTable& table);
void add_pool_kernels(KernelTable& table);

void upcast_halves(Graph& graph, const PassContext& context);

}  // namespace ndg::core::cpu_backend
