#include "graph/backends/cuda/cuda_graphs.h"

#include "helpers/cuda/indexing/blocks.h"
#include "libnd4j/interruption.h"
#include "libnd4j/memory/lru_cache.h"
#include "libnd4j/memory/transfers.h"

namespace ndg::core::cuda_backend {
namespace {

// The first run JIT-compiles the kernels and shows which steps need the host. The second captures the steps between
// those as CUDA graphs, and later runs launch the graphs.
class CapturedPlan {
 public:
  using RunSteps = std::function<void(size_t first, size_t end)>;

  void run(CudaDriver& driver, size_t steps, const RunSteps& run_steps) {
    if (parts_.empty()) return observe(steps, run_steps);
    if (!is_captured_) capture(driver, run_steps);
    for (const Part& part : parts_) part.graph ? part.graph->launch() : run_steps(part.first, part.end);
  }

  bool is_captured() const { return is_captured_; }
  // Tells whether a run is now one graph, and so takes no memory and needs no host.
  bool is_one_graph() const { return is_captured_ && parts_.size() == 1 && parts_[0].graph != nullptr; }

 private:
  struct Part {
    size_t first;
    size_t end;
    bool needs_host;
    std::unique_ptr<CudaGraph> graph{};
  };

  void observe(size_t steps, const RunSteps& run_steps) {
    std::vector<Part> parts;
    for (size_t step = 0; step < steps; ++step) {
      const int64_t before = host_steps();
      run_steps(step, step + 1);
      const bool needs_host = host_steps() != before;
      if (parts.empty() || parts.back().needs_host != needs_host) parts.push_back({step, step, needs_host});
      ++parts.back().end;
    }
    parts_ = std::move(parts);
  }

  // A part that allocates stays out of the graphs. Its block from the pool would be another array's by the next run,
  // and nothing can be evicted for one during a capture.
  void capture(CudaDriver& driver, const RunSteps& run_steps) {
    for (Part& part : parts_) {
      if (part.needs_host) continue;
      const int64_t blocks = blocks_allocated();
      try {
        std::unique_ptr<CudaGraph> graph = driver.capture([&] { run_steps(part.first, part.end); });
        if (blocks_allocated() == blocks) part.graph = std::move(graph);
      } catch (const Error& error) {
        if (blocks_allocated() == blocks || error.status() != Status::DeviceError) throw;
      }
    }
    is_captured_ = true;
  }

  std::vector<Part> parts_;
  bool is_captured_ = false;
};

// The graphs hold addresses in the arena's block and in its scratch memory, and that of the error word.
class GraphArena final : public Arena {
 public:
  explicit GraphArena(Device device) : Arena(device), index_checks(device) {}

  IndexChecks index_checks;
  using Key = SmallVector<uint64_t, 1>;  // This is a plan's number, and the addresses of its bound inputs and outputs.
  LruCache<Key, CapturedPlan> plans{16};

 private:
  void on_growth() override { plans.clear(); }
};

int64_t bytes_for_copies(const Plan& plan) {
  int64_t bytes = 0;
  for (const Plan::External& each : plan.externals()) {
    if (!each.is_bound) bytes = checked_add(bytes, rounded_for_arena(each.bytes));
  }
  return bytes;
}

void run_in(GraphArena& arena, const Plan& plan, std::span<std::byte* const> bases) {
  SmallVector<std::byte*, 8> fixed(bases.size(), arena.data());
  std::vector<helpers::cuda::BlockCopy> arriving;
  std::vector<helpers::cuda::BlockCopy> leaving;
  std::byte* copy = arena.data() + plan.arena_bytes();
  GraphArena::Key key = {plan.number()};
  for (const auto& [base, origin, bytes, is_input, is_bound] : plan.externals()) {
    if (is_bound) {
      fixed[base] = bases[base];
      key.push_back(reinterpret_cast<uintptr_t>(bases[base]));
      continue;
    }
    fixed[base] = copy + origin;
    if (is_input) {
      arriving.push_back({bases[base] - origin, copy, bytes});
    } else {
      leaving.push_back({copy, bases[base], bytes});
    }
    copy += rounded_for_arena(bytes);
  }

  const auto captured = arena.plans.find_or_make(key, [] { return std::make_shared<CapturedPlan>(); });
  CudaDriver& driver = cuda_driver(plan.device());
  const auto launch = [&] {
    helpers::cuda::copy_blocks(plan.device(), arriving);
    captured->run(driver, plan.step_count(),
                  [&](size_t first, size_t end) { plan.run_steps(first, end, fixed.data(), &arena.scratch); });
    helpers::cuda::copy_blocks(plan.device(), leaving);
  };
  poll_interruption();
  if (captured->is_one_graph()) return driver.run_beside_others(launch);
  launch();
  if (!arena.scratch.is_outgrown()) return;
  arena.plans.clear(captured->is_captured() ? nullptr : captured.get());
  arena.scratch.grow();
}

}  // namespace

std::unique_ptr<Arena> make_graph_arena(Device device) { return std::make_unique<GraphArena>(device); }

bool gains_from_cuda_graph(const Plan& plan) {
  constexpr int64_t kMinLaunches = 5;
  constexpr int64_t kMaxLaunches = 20'000;
  constexpr int64_t kBytesWorthALaunch = 2 << 20;
  const int64_t launches = plan.launch_count();
  return launches >= kMinLaunches && launches <= kMaxLaunches &&
         bytes_for_copies(plan) <= launches * kBytesWorthALaunch;
}

void run_as_cuda_graph(const Plan& plan, std::span<std::byte* const> bases, ArenaPool& arenas) {
  const ArenaPool::Loan loan = arenas.borrow(checked_add(plan.arena_bytes(), bytes_for_copies(plan)));
  auto& arena = static_cast<GraphArena&>(*loan);
  const ScratchArena::Use use(arena.scratch);
  arena.index_checks.run([&] { run_in(arena, plan, bases); });
}

}  // namespace ndg::core::cuda_backend
