// The compiler and the runtime know a device only through this interface.
#pragma once

#include "graph/backends/kernel_table.h"

namespace ndg::core {

class Arena;
class ArenaPool;
class PassPipeline;
class Plan;
class Planner;
class Profile;
struct UserKernel;

struct Capabilities {
  // Mixed precision keeps the float32 operands of GEMMs and convolutions in this dtype.
  DType float32_storage = DType::Float32;
  // The precision that was asked for lets any constant scale or shift be folded into weights and biases.
  bool regroups_constants = false;
  // A launch costs more than a small node's work. So the host computes what follows from sizes alone while it plans,
  // and even an eager composite is planned.
  bool is_launch_bound = false;
  // Kernels take arrays with gaps as cheaply as dense ones, so a concatenation's parts are written where they belong,
  // and a copy beside a loop becomes that loop's strides.
  bool takes_any_strides = false;
};

// A back end has no state. One serves all the devices of its kind.
class Backend {
 public:
  virtual ~Backend() = default;

  // Tells whether the device's memory is apart from the host's, to which arrays can then be evicted.
  virtual bool has_own_memory() const = 0;
  virtual Capabilities capabilities(const CompileOptions& options) const = 0;
  // Fails unless the device can be opened, and has the precision.
  virtual void check(const CompileOptions& options) const = 0;

  virtual void add_passes(PassPipeline& pipeline) const = 0;

  // Eager calls and plans share this table.
  virtual const KernelTable& kernels() const = 0;
  // A fused op is made only if this holds for it, epilogue and all.
  bool supports(const NodeView& node) const { return kernels().supports(node); }
  std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) const {
    return kernels().choose(node, context).prepare(node, context);
  }

  // The program draws no random numbers. The kernel's operands are the inputs, and then the outputs.
  virtual std::unique_ptr<Kernel> prepare_loop(std::string_view name, const Program& program, const LoopLayout& layout,
                                               Device device) const = 0;
  // Plans the current node, which is such a loop. A back end may look at the nodes around it.
  virtual void plan_loop(Planner& planner, const Program& program, const Shape& shape, const Values& inputs) const;
  // While the result lives, other threads may JIT-compile the kernels that this one prepares.
  virtual std::shared_ptr<void> begin_parallel_jit() const { return nullptr; }

  virtual std::unique_ptr<Arena> make_arena(Device device) const = 0;
  // The first of the bases is for the back end to set to an arena.
  virtual void run(const Plan& plan, std::span<std::byte*> bases, ArenaPool& arenas, Profile* profile) const = 0;
  // The operands are dense, in C order.
  virtual void run(const UserKernel& kernel, const Operands& operands, const Call& call) const = 0;
};

const Backend& backend_for(Device device);

inline bool has_own_memory(Device device) { return backend_for(device).has_own_memory(); }

}  // namespace ndg::core
