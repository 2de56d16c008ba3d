#include "graph/backends/cuda/cuda_backend.h"

#include "graph/backends/common/strided.h"
#include "graph/backends/cuda/cuda_graphs.h"
#include "graph/backends/cuda/limits.h"
#include "graph/compiler/passes/passes.h"
#include "graph/custom/user_kernel.h"
#include "libnd4j/memory/transfers.h"
#include "libnd4j/stream_scope.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::cuda_backend {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend() {
    for (const auto add :
         {add_attention_kernels, add_cached_attention_kernels, add_conv_kernels, add_gradient_kernels, add_gemm_kernels,
          add_integer_kernels, add_interpolation_kernels, add_pool_kernels, add_projection_kernels, add_common_kernels})
      add(kernels_);
  }

  bool has_own_memory() const override { return true; }

  Capabilities capabilities(const CompileOptions& options) const override {
    return {.float32_storage = storage_type(options, DType::Float32),
            .regroups_constants = may_round_more(options),
            .is_launch_bound = true,
            .takes_any_strides = true};
  }

  void check(const CompileOptions& options) const override { cuda_driver(options.device); }

  // Norms need no pass of their own, since a JIT-compiled loop does them well, with their neighbours fused in.
  void add_passes(PassPipeline& pipeline) const override {
    pipeline.add(lower_qdq);
    pipeline.add(match_patterns);
    pipeline.add(fuse_integer_epilogues);
    pipeline.add(fuse_attention_gradients);
    pipeline.add(simplify_attention_operands);
    pipeline.add(fuse_rotary_embeddings);
    pipeline.add(narrow_residual_sums);
    pipeline.add(fuse_epilogues);
    pipeline.add(fuse_projections);
    pipeline.add(add_conv_biases);
    pipeline.add(fuse_conv_means);
    pipeline.add(fuse_interpolations);
    pipeline.add(fuse_qkv_projections);
    pipeline.add(lower_to_float8);
    pipeline.add(quantize_by_reciprocals);
    pipeline.add(hoist_reshapes);
    pipeline.add(hoist_views);
    pipeline.add(fuse_loops_widely, PassPipeline::Scope::TopLevel);
  }

  const KernelTable& kernels() const override { return kernels_; }

  std::unique_ptr<Kernel> prepare_loop(std::string_view name, const Program& program, const LoopLayout& layout,
                                       Device device) const override {
    return prepare_jit_loop(name, program, layout, device);
  }

  void plan_loop(Planner& planner, const Program& program, const Shape& shape, const Values& inputs) const override {
    plan_jit_loop(planner, program, shape, inputs);
  }

  std::shared_ptr<void> begin_parallel_jit() const override { return std::make_shared<cuda::ParallelJit>(); }

  std::unique_ptr<Arena> make_arena(Device device) const override { return make_graph_arena(device); }

  void run(const Plan& plan, std::span<std::byte*> bases, ArenaPool& arenas, Profile* profile) const override {
    // An idle arena may still have work queued, which only the main stream is sure to follow.
    const bool is_on_main_stream = StreamScope::current(plan.device()) == nullptr;
    if (profile == nullptr && is_on_main_stream && gains_from_cuda_graph(plan))
      return run_as_cuda_graph(plan, bases, arenas);
    // The GPU's pool lends a block as cheaply as an arena would, and other work can then have it.
    const Memory arena(plan.device(), plan.arena_bytes());
    bases[0] = arena.data();
    IndexChecks(plan.device()).run([&] { plan.run_steps(bases.data(), nullptr, profile); });
  }

  void run(const UserKernel& kernel, const Operands& operands, const Call& call) const override {
    if (!kernel.cuda) return run_user_source(kernel.cuda_source, operands, call);
    count_host_step();
    cuda_driver(operands.device).run_host_launches([&] { kernel.cuda(operands, call); });
  }

 private:
  KernelTable kernels_;
};

}  // namespace

// It is never destroyed, since a host's other threads may run ops while the process exits.
const Backend& get() {
  static const auto* const backend = new CudaBackend;
  return *backend;
}

}  // namespace ndg::core::cuda_backend
