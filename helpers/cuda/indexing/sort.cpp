#include <cmath>

#include "helpers/cuda/indexing/indexing.h"
#include "helpers/cuda/launch.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kMaxCountedRowLength = 64;
constexpr int64_t kSelectingThreads = 1024;
constexpr int64_t kItemsPerThread = 16;
constexpr int64_t kTileLength = Grid::kBlock * kItemsPerThread;
constexpr int64_t kDigitBits = 8;
constexpr int64_t kDigits = 1 << kDigitBits;
constexpr int64_t kMaxRowLength = (int64_t{1} << 31) - (1 << 16);

DType key_type(const Argsort& problem) { return size_of(problem.dtype) == 8 ? DType::UInt64 : DType::UInt32; }

std::string types_of(const Argsort& problem) {
  return fmt::format("{}, {}", core::cuda::type_name(problem.dtype), core::cuda::type_name(key_type(problem)));
}

void select_first(Device device, const Argsort& problem) {
  constexpr int64_t kMinLengthForParts = 4 * kTileLength;
  const auto run = [&](const std::byte* elements, const std::byte* origins, void* output, std::byte* winners,
                       int64_t length, int64_t parts) {
    launch(device, sources::sort, fmt::format("SelectFirst<{}, {}>", types_of(problem), kSelectingThreads),
           {problem.rows * parts, kSelectingThreads}, elements, origins, output, winners, length, parts, problem.kept,
           problem.descending);
  };
  // With more parts than this, the second launch would have longer rows than the first.
  const auto balanced = static_cast<int64_t>(std::sqrt(problem.length / problem.kept));
  const int64_t parts = std::min(2 * cuda_driver(device).multiprocessors() / problem.rows, balanced);
  if (parts < 2 || problem.length < kMinLengthForParts)
    return run(problem.keys, nullptr, problem.output, nullptr, problem.length, 1);
  const Scratch winners(device, problem.dtype, {problem.rows, parts * problem.kept});
  const Scratch origins(device, DType::Int64, winners.shape);
  run(problem.keys, nullptr, origins.data, winners.data, problem.length, parts);
  run(winners.data, origins.data, problem.output, nullptr, winners.shape[1], 1);
}

void sort_in_blocks(Device device, const Argsort& problem, KeyBits bits) {
  const int64_t length = std::max<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(problem.length)), 128);
  const int64_t threads = std::clamp<int64_t>(length / 8, 32, Grid::kBlock);
  launch(device, sources::sort, fmt::format("SortInBlock<{}, {}, {}>", types_of(problem), threads, length / threads),
         {problem.rows, threads}, problem.keys, problem.output, problem.length, problem.kept, problem.descending,
         bits.first, bits.end);
}

void sort_in_sweeps(Device device, const Argsort& problem, KeyBits bits) {
  constexpr int64_t kCountingBlocksOnSm = 8;
  const int64_t rows = problem.rows;
  const int64_t sweeps = ceil_divide(bits.end - bits.first, kDigitBits);
  const int64_t tiles = ceil_divide(problem.length, kTileLength);
  const Scratch keys(device, key_type(problem), {2, rows, problem.length});
  const Scratch positions(device, DType::UInt32, keys.shape);
  // One fill clears the rows' counts, and then each sweep's ticket counter and the progress of its tiles.
  const Scratch zeros(device, DType::Int32, {rows * sweeps + sweeps * (1 + rows * tiles), kDigits});
  const auto line = [&](int64_t index) { return zeros.select(0, index).data; };
  fill(device, zeros, 0);
  const int64_t parts = std::min(ceil_divide(kCountingBlocksOnSm * cuda_driver(device).multiprocessors(), rows), tiles);
  launch(device, sources::sort, fmt::format("CountDigits<{}>", types_of(problem)), {rows * parts}, problem.keys,
         line(0), problem.length, parts, problem.descending, bits.first, sweeps);
  for (int64_t sweep = 0; sweep < sweeps; ++sweep) {
    const int64_t from = sweep % 2;
    const int64_t own = rows * sweeps + sweep * (1 + rows * tiles);
    launch(device, sources::sort, fmt::format("Sweep<{}, {}>", types_of(problem), kItemsPerThread), {rows * tiles},
           sweep == 0 ? problem.keys : nullptr, keys.select(0, from).data, positions.select(0, from).data,
           keys.select(0, 1 - from).data, positions.select(0, 1 - from).data,
           sweep == sweeps - 1 ? problem.output : nullptr, line(sweep), line(own), line(own + 1), sweeps * kDigits,
           problem.length, tiles, problem.kept, problem.descending, bits.first + sweep * kDigitBits);
  }
}

}  // namespace

void argsort(Device device, const Argsort& problem, KeyBits bits) {
  require(problem.length <= kMaxRowLength, "expected at most {} elements to sort on CUDA, got {}", kMaxRowLength,
          problem.length);
  bits.end = std::clamp<int64_t>(bits.end, 1, 8 * size_of(problem.dtype));
  if (problem.length <= kMaxCountedRowLength) {
    launch(device, sources::sort, fmt::format("RankByCounting<{}>", types_of(problem)),
           Grid::of_items(problem.rows * problem.length), problem.keys, problem.output, problem.rows, problem.length,
           problem.kept, problem.descending);
  } else if (problem.kept <= kSelectingThreads && problem.length > kTileLength / 2) {
    select_first(device, problem);
  } else if (problem.length <= kTileLength) {
    sort_in_blocks(device, problem, bits);
  } else {
    sort_in_sweeps(device, problem, bits);
  }
}

}  // namespace ndg::core::helpers::cuda
