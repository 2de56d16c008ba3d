#include "helpers/cuda/indexing/indexing.h"
#include "helpers/cuda/launch.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kWarp = 32;

DType total_type(DType dtype) { return is_floating(dtype) ? DType::Float64 : dtype; }

std::string types_of(const Scan& problem) {
  return fmt::format("{}, {}", core::cuda::type_name(problem.dtype), core::cuda::type_name(total_type(problem.dtype)));
}

// Lines that are too few to fill the GPU are cut into pieces, whose totals are scanned first.
void scan_by_threads(Device device, const Scan& problem) {
  constexpr int64_t kEnoughThreads = 1 << 17;
  constexpr int64_t kMinPieceLength = 32;
  const auto [outer, length, inner] = problem.split;
  const int64_t wanted = std::min(ceil_divide(kEnoughThreads, outer * inner), length / kMinPieceLength);
  const int64_t piece_length = wanted >= 4 ? ceil_divide(length, wanted) : length;
  const int64_t pieces = ceil_divide(length, piece_length);
  const auto run = [&](bool writes_totals, std::byte* totals) {
    launch(device, sources::scan, fmt::format("ScanPieces<{}, {}>", types_of(problem), writes_totals),
           Grid::of_items(outer * pieces * inner), problem.source, problem.output, totals, outer, length, inner, pieces,
           piece_length, problem.exclusive);
  };
  if (pieces == 1) return run(false, nullptr);
  const Scratch totals(device, total_type(problem.dtype), {outer, pieces, inner});
  run(true, totals.data);
  scan(device, {totals.dtype, totals.data, {outer, pieces, inner}, true, totals.data});
  run(false, totals.data);
}

void scan_by_warps(Device device, const Scan& problem) {
  const auto [rows, length, inner] = problem.split;
  const int64_t items = length <= kWarp ? 1 : length <= 5 * kWarp ? 5 : 9;
  launch(device, sources::scan, fmt::format("ScanShortRows<{}, {}>", types_of(problem), items),
         Grid::of_items(rows * kWarp), problem.source, problem.output, rows, length, problem.exclusive);
}

void scan_by_blocks(Device device, const Scan& problem) {
  const auto [rows, length, inner] = problem.split;
  const int64_t items = size_of(problem.dtype) == 8 ? 15 : 27;
  const int64_t tiles = ceil_divide(length, Grid::kBlock * items);
  const int64_t groups = tiles / Grid::kBlock;
  std::optional<Scratch> shared;  // The ticket counter takes the first mailbox's place.
  if (tiles > 1) fill(device, shared.emplace(device, DType::UInt64, Shape{1 + rows * (tiles + groups), 2}), 0);
  launch(device, sources::scan, fmt::format("ScanLongRows<{}, {}>", types_of(problem), items), {rows * tiles},
         problem.source, problem.output, shared ? shared->data : nullptr, shared ? shared->select(0, 1).data : nullptr,
         length, tiles, groups, problem.exclusive);
}

}  // namespace

void scan(Device device, const Scan& problem) {
  constexpr int64_t kMaxLengthForThread = 12;
  constexpr int64_t kMaxLengthForWarp = 2048;
  if (problem.split.inner > 1 || problem.split.length <= kMaxLengthForThread) return scan_by_threads(device, problem);
  problem.split.length <= kMaxLengthForWarp ? scan_by_warps(device, problem) : scan_by_blocks(device, problem);
}

}  // namespace ndg::core::helpers::cuda
