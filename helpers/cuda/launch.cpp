#include "helpers/cuda/launch.h"

#include <limits>

#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

core::cuda::Source whole_source(std::string_view source, const std::string& type, int64_t threads) {
  return {
      fmt::format("{}\n{}\n{}\nusing Job = {};\nextern \"C\" __global__ void __launch_bounds__({}, kBlocksOnSm<Job>) "
                  "kernel(const __grid_constant__ Job job) {{ job.run(); }}",
                  sources::common, sources::instructions, source, type, threads)};
}

}  // namespace

Grid Grid::of_items(int64_t items) {
  constexpr int64_t kMaxBlocks = 1 << 20;
  return {std::min(ceil_divide(items, kBlock), kMaxBlocks)};
}

void precompile(Device device, std::string_view source, const std::string& type, int64_t threads) {
  core::cuda::ParallelJit::precompile(device, type, [&] { return whole_source(source, type, threads); });
}

void launch_words(Device device, std::string_view source, const std::string& type, Grid grid, const Words& words) {
  require(grid.blocks <= std::numeric_limits<int32_t>::max(), "the work is too large for one CUDA launch");
  const core::cuda::Kernel kernel(device, type, [&] { return whole_source(source, type, grid.threads); });
  kernel.launch({.grid = {static_cast<uint32_t>(grid.blocks), 1},
                 .block = {static_cast<uint32_t>(grid.threads), 1},
                 .shared_bytes = static_cast<uint32_t>(grid.shared_bytes),
                 .cluster = static_cast<uint32_t>(grid.cluster),
                 .starts_early = grid.starts_early},
                words.data());
}

}  // namespace ndg::core::helpers::cuda
