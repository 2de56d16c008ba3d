#include "graph/backends/cpu/cpu_backend.h"

#include "graph/backends/common/strided.h"
#include "graph/compiler/passes/passes.h"
#include "graph/compiler/plan/plan.h"
#include "graph/custom/user_kernel.h"
#include "loops/cpu/engine.h"

namespace ndg::core::cpu_backend {
namespace {

class HostArena final : public Arena {
  using Arena::Arena;

  // No other array is likely to want the blocks that packed weights have left.
  void on_growth() override { trim_host_memory(); }
};

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    for (const auto add : {add_attention_kernels, add_conv_kernels, add_gather_kernels, add_gemm_kernels,
                           add_integer_kernels, add_norm_kernels, add_pool_kernels, add_common_kernels})
      add(kernels_);
  }

  bool has_own_memory() const override { return false; }
  Capabilities capabilities(const CompileOptions& /*options*/) const override { return {}; }

  void check(const CompileOptions& options) const override {
    if (options.precision != Precision::Float32 && options.precision != Precision::BFloat16)
      fail(Status::Unsupported, "precision: expected float32 or bfloat16 on the CPU, got {}", options.precision);
  }

  void add_passes(PassPipeline& pipeline) const override {
    pipeline.add(upcast_halves, PassPipeline::Scope::TopLevel);
    pipeline.add(lower_qdq);
    pipeline.add(match_patterns);
    pipeline.add(fuse_integer_epilogues);
    pipeline.add(fuse_epilogues);
    pipeline.add(fuse_norms);
    pipeline.add(fuse_loop_chains, PassPipeline::Scope::TopLevel);
  }

  const KernelTable& kernels() const override { return kernels_; }

  std::unique_ptr<Kernel> prepare_loop(std::string_view name, const Program& program, const LoopLayout& layout,
                                       Device device) const override {
    return make_kernel(
        name, [loop = cpu::prepare(program, layout.launch_on(device))](const RunContext& run) { loop(run.addresses); });
  }

  std::unique_ptr<Arena> make_arena(Device device) const override { return std::make_unique<HostArena>(device); }

  void run(const Plan& plan, std::span<std::byte*> bases, ArenaPool& arenas, Profile* profile) const override {
    const ArenaPool::Loan arena = arenas.borrow(plan.arena_bytes());
    const ScratchArena::Use use(arena->scratch);
    bases[0] = arena->data();
    plan.run_steps(bases.data(), &arena->scratch, profile);
    arena->scratch.grow();
  }

  void run(const UserKernel& kernel, const Operands& operands, const Call& call) const override {
    kernel.cpu(operands, call);
  }

 private:
  KernelTable kernels_;
};

}  // namespace

// It is never destroyed, since a host's other threads may run ops while the process exits.
const Backend& get() {
  static const auto* const backend = new CpuBackend;
  return *backend;
}

}  // namespace ndg::core::cpu_backend
