#include "graph/backends/cuda/cuda_graphs.h"

#include "libnd4j/error.h"
#include "libnd4j/memory/transfers.h"

namespace ndg::core {

void Replay::observe(size_t steps, const RunSteps& run_steps) {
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

void Replay::record(CudaDriver& driver, const RunSteps& run_steps) {
  for (Part& part : parts_) {
    if (part.needs_host) continue;
    const int64_t blocks = blocks_allocated();
    // A block from the pool would be another array's by the next run, and nothing can be evicted for one in a
    // recording.
    try {
      std::unique_ptr<CudaGraph> launches = driver.record([&] { run_steps(part.first, part.end); });
      if (blocks_allocated() == blocks) part.launches = std::move(launches);
    } catch (const Error& error) {
      if (blocks_allocated() == blocks || error.status() != Status::DeviceError) throw;
    }
  }
  is_recorded_ = true;
}

void Replay::run(CudaDriver& driver, size_t steps, const RunSteps& run_steps) {
  if (parts_.empty()) return observe(steps, run_steps);
  if (!is_recorded_) record(driver, run_steps);
  for (const Part& part : parts_) part.launches ? part.launches->replay() : run_steps(part.first, part.end);
}

}  // namespace ndg::core
