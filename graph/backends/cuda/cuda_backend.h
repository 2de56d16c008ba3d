#pragma once

#include "graph/backends/backend.h"
#include "graph/compiler/passes/pipeline.h"

namespace ndg::core::cuda_backend {

const Backend& get();

// Each file adds the entries of its ops.
void add_attention_kernels(KernelTable& table);
void add_cached_attention_kernels(KernelTable& table);
void add_conv_kernels(KernelTable& table);
void add_gradient_kernels(KernelTable& table);
void add_gemm_kernels(KernelTable& table);
void add_integer_kernels(KernelTable& table);
void add_interpolation_kernels(KernelTable& table);
void add_pool_kernels(KernelTable& table);
void add_projection_kernels(KernelTable& table);

// cuDNN has precompiled kernels only for an epilogue with a bias, so this pass gives the others one of zeros.
void add_conv_biases(Graph& graph, const PassContext& context);

// These two are the Backend's methods for loops.
std::unique_ptr<Kernel> prepare_jit_loop(std::string_view name, const Program& program, const LoopLayout& layout,
                                         Device device);
void plan_jit_loop(Planner& planner, const Program& program, const Shape& shape, const Values& inputs);

// Compiles and launches `source`, which defines `__device__ void run(const Call& call, long index)`.
void run_user_source(const std::string& source, const Operands& operands, const Call& call);

}  // namespace ndg::core::cuda_backend
