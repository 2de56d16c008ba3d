#include "helpers/cuda/trees/trees.h"

#include "helpers/cuda/launch.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {

void run_forest(Device device, const Forest& forest) {
  constexpr int64_t kMaxWalks = 1 << 24;
  const int64_t chunk = std::clamp<int64_t>(kMaxWalks / forest.trees, 1, forest.row_count);
  const Scratch reached(device, DType::Int32, {forest.trees, chunk});
  const auto kernel = [&](const char* name) {
    return fmt::format("{}<{}>", name, core::cuda::type_name(forest.dtype));
  };
  for (int64_t first = 0; first < forest.row_count; first += chunk) {
    const int64_t rows = std::min(chunk, forest.row_count - first);
    const int64_t element = size_of(forest.dtype);
    launch(device, sources::trees, kernel("FindLeaves"), Grid::of_items(rows * forest.trees),
           forest.rows + first * forest.features * element, forest.nodes, forest.roots, reached.data, rows,
           forest.features, forest.trees);
    launch(device, sources::trees, kernel("CombineLeaves"), Grid::of_items(rows), reached.data, forest.weights,
           forest.totals + first * forest.targets * element, rows, forest.trees, forest.targets,
           int{forest.combine == Combine::Min}, int{forest.combine == Combine::Max});
  }
}

}  // namespace ndg::core::helpers::cuda
