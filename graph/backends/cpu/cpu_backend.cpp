#include "graph/backends/cpu/cpu_backend.h"

#include <chrono>

#include "graph/backends/common/strided.h"
#include "graph/compiler/passes/passes.h"
#include "graph/compiler/plan/plan.h"
#include "graph/custom/user_kernel.h"
#include "libnd4j/awake_team.h"
#include "libnd4j/interruption.h"
#include "loops/cpu/engine.h"

namespace ndg::core::cpu_backend {
namespace {

using Clock = std::chrono::steady_clock;

// An arena also remembers how its last runs used threads.
class HostArena final : public Arena {
 public:
  using Arena::Arena;

  void run(const Plan& plan, std::byte* const* bases, Profile* profile) {
    // A plan with a smaller arena seldom has steps that threads share, but a decoder's step reads large weights.
    constexpr int64_t kMinBytesToShare = 256 << 10;
    constexpr int64_t kMinSharedSteps = 4;
    if (plan.arena_bytes() >= kMinBytesToShare || plan.number() == sharing_plan_)
      return run_with_team_awake(plan, bases, profile);
    const int64_t before = AwakeTeam::regions_without();
    plan.run_steps(bases, &scratch, profile);
    if (AwakeTeam::regions_without() - before >= kMinSharedSteps) sharing_plan_ = plan.number();
  }

 private:
  // The team is dismissed now and then, so that the host is polled and other callers get their share of the threads.
  // That waits for every member. So it is done less often while it is slow, as when another program has one's core.
  void run_with_team_awake(const Plan& plan, std::byte* const* bases, Profile* profile) {
    constexpr Clock::duration kMinStretch = std::chrono::milliseconds(2);
    constexpr Clock::duration kMaxStretch = std::chrono::milliseconds(40);
    size_t next = 0;
    const auto run_next = [&] {
      plan.run_steps(next, next + 1, bases, &scratch, profile);
      ++next;
    };
    const auto is_own = [&](size_t step) { return step < plan.step_count() && !plan.kernel(step).calls_out; };
    while (next < plan.step_count()) {
      poll_interruption();
      if (!is_own(next) || !is_own(next + 1)) {
        run_next();
        continue;
      }
      const Clock::duration stretch = std::clamp(10 * team_cost_, kMinStretch, kMaxStretch);
      const Clock::time_point start = Clock::now();
      Clock::duration at_work{};
      AwakeTeam::keep_awake([&] {
        for (const Clock::time_point first = Clock::now(); is_own(next) && at_work < stretch;
             at_work = Clock::now() - first)
          run_next();
      });
      team_cost_ = std::max(Clock::now() - start - at_work, team_cost_ / 2);
    }
  }

  // No other array is likely to want the blocks that packed weights have left.
  void on_growth() override { trim_host_memory(); }

  uint64_t sharing_plan_ = 0;
  Clock::duration team_cost_{};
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
    static_cast<HostArena&>(*arena).run(plan, bases.data(), profile);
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
