#include "helpers/cuda/indexing/indexing.h"
#include "helpers/cuda/launch.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kMaxCountedRowLength = 1024;
constexpr int64_t kSelectingThreads = 1024;
constexpr int64_t kItemsPerThread = 8;
constexpr int64_t kDigitBits = 8;
constexpr int64_t kMaxRowLength = (int64_t{1} << 31) - (1 << 16);

DType key_type(const Argsort& problem) { return size_of(problem.dtype) == 8 ? DType::UInt64 : DType::UInt32; }

std::string types_of(const Argsort& problem) {
  return fmt::format("{}, {}", core::cuda::type_name(problem.dtype), core::cuda::type_name(key_type(problem)));
}

// One block takes a whole row, so a few long rows would leave the GPU idle.
bool suits_selection(const Argsort& problem) {
  constexpr int64_t kLengthPerRow = 1 << 16;
  return problem.kept <= kSelectingThreads && problem.length <= (problem.rows + 1) * kLengthPerRow;
}

void sort_by_radix(Device device, const Argsort& problem, int64_t bits) {
  const Shape shape = {2, problem.rows, problem.length};
  const Scratch keys(device, key_type(problem), shape);
  const Scratch positions(device, DType::UInt32, shape);
  const AxisSplit tiles{problem.rows, ceil_divide(problem.length, Grid::kBlock * kItemsPerThread), 1 << kDigitBits};
  const Scratch counts(device, DType::Int32, {2, tiles.outer, tiles.length, tiles.inner});
  for (int64_t bit = 0, side = 0; bit < bits; bit += kDigitBits, side = 1 - side) {
    const auto run = [&](bool moves) {
      launch(device, sources::sort, fmt::format("RadixPass<{}, {}, {}>", types_of(problem), kItemsPerThread, moves),
             {tiles.outer * tiles.length}, problem.keys, keys.select(0, side).data, positions.select(0, side).data,
             keys.select(0, 1 - side).data, positions.select(0, 1 - side).data,
             bit + kDigitBits >= bits ? problem.output : nullptr, counts.select(0, moves ? 1 : 0).data, problem.length,
             tiles.length, problem.kept, problem.descending, bit);
    };
    run(false);
    scan(device, {DType::Int32, counts.data, tiles, false, counts.select(0, 1).data});
    run(true);
  }
}

}  // namespace

void argsort(Device device, const Argsort& problem, int64_t key_bits) {
  require(problem.length <= kMaxRowLength, "expected at most {} elements to sort on CUDA, got {}", kMaxRowLength,
          problem.length);
  if (problem.length <= kMaxCountedRowLength) {
    launch(device, sources::sort, fmt::format("RankByCounting<{}>", types_of(problem)),
           Grid::of_items(problem.rows * problem.length), problem.keys, problem.output, problem.rows, problem.length,
           problem.kept, problem.descending);
  } else if (suits_selection(problem)) {
    launch(device, sources::sort, fmt::format("SelectFirst<{}, {}>", types_of(problem), kSelectingThreads),
           {problem.rows, kSelectingThreads}, problem.keys, problem.output, problem.length, problem.kept,
           problem.descending);
  } else {
    sort_by_radix(device, problem, std::clamp<int64_t>(key_bits, 1, 8 * size_of(problem.dtype)));
  }
}

}  // namespace ndg::core::helpers::cuda
