#include "loops/cpu/tile_machine.h"

#include <hwy/cache_control.h>

#include <bit>

#include "loops/cpu/prefetcher.h"

namespace ndg::core::cpu {
namespace {

static_assert(std::endian::native == std::endian::little, "a 32-bit constant is read from the start of its word");

constexpr int64_t kFewestPrefetchedElements = 1 << 19;
constexpr int64_t kSmallestStreamedBytes = 32 << 20;

// The extra line keeps registers out of each other's cache sets.
int64_t register_size(int64_t capacity) { return (ceil_divide(capacity * 8, kCacheLine) + 1) * kCacheLine; }

Block block_of(const Tile& tile, int operand) {
  return {tile.width, tile.rows, tile.across->strides[operand], tile.down->strides[operand]};
}

bool fills_whole_lines(const std::byte* first, const Block& block, int64_t element_size) {
  const auto bytes = static_cast<uintptr_t>((block.width | block.row_step) * element_size);
  return block.step == 1 && (reinterpret_cast<uintptr_t>(first) | bytes) % kCacheLine == 0;
}

}  // namespace

Tiling::Tiling(const LoopNest& nest, int64_t tile_capacity, FoldDirection fold_direction, bool tiles_go_down)
    : capacity(tile_capacity), direction(fold_direction), goes_down(tiles_go_down) {
  const int64_t elements = trip_count(loops_from(nest.kept, 0)) * trip_count(loops_from(nest.reduced, 0));
  prefetches = elements >= kFewestPrefetchedElements && capacity <= kTileCapacity;
  for (const Operand& operand : nest.operands) {
    const bool is_plain = !operand.is_position && operand.dtype == compute_type(operand.dtype);
    const bool is_output = operands.size() >= nest.first_output;
    const bool streams = is_plain && is_output && elements * size_of(operand.dtype) >= kSmallestStreamedBytes;
    operands.push_back({operand.number, operand.is_position ? 0 : size_of(operand.dtype), is_plain, streams});
    if (streams) stream = stream_kernel();
  }
}

TileMachine::TileMachine(const TileCode& code, const Tiling& tiling, std::byte* const* arrays, const Draw& draw)
    : tiling_(tiling),
      arrays_(arrays),
      draw_(draw),
      register_bytes_(register_size(tiling.capacity)),
      memory_(thread_workspace(WorkspaceUse::Tiles, code.registers * register_bytes_)),
      values_(code.registers) {
  if (!code.constants.empty()) run(code.constants, {.width = tiling.capacity, .rows = 1});
}

TileMachine::~TileMachine() {
  if (tiling_.stream != nullptr) hwy::FlushStream();
}

void TileMachine::run(const Steps& steps, const Tile& tile) {
  for (const Step& step : steps) run(step, tile);
}

void TileMachine::sweep(const Steps& steps, const Tile& tile) {
  if (!tiling_.prefetches) return run(steps, tile);
  Prefetcher prefetcher;
  int shares = 0;
  for (const Step& step : steps) {
    shares += step.kind != Step::Kind::Load ? 1 : 0;
    if (step.kind != Step::Kind::Load && step.kind != Step::Kind::Store) continue;
    const Tiling::Array& array = tiling_.operands[step.operand];
    std::byte* data = arrays_[array.number];
    const Block block = block_of(tile, step.operand);
    const int64_t ahead = tiling_.goes_down ? block.rows * block.row_step : block.width * block.step;
    if (ahead == 0 || (array.bypasses_cache && fills_whole_lines(data, block, array.element_size))) continue;
    prefetcher.add(reinterpret_cast<uintptr_t>(data) + (tile.offsets[step.operand] + ahead) * array.element_size, block,
                   array.element_size);
  }
  for (const Step& step : steps) {
    if (step.kind != Step::Kind::Load) prefetcher.fetch(shares--);
    run(step, tile);
  }
}

void TileMachine::run(const Step& step, const Tile& tile) {
  const void* argument = values_[step.arguments[0]];
  Block block{tile.width, tile.rows, 0, 0};
  std::byte* elements = nullptr;
  bool is_tile_already = false;
  if (step.operand >= 0) {
    const Tiling::Array& array = tiling_.operands[step.operand];
    std::byte* data = arrays_[array.number];
    block = block_of(tile, step.operand);
    elements = data + tile.offsets[step.operand] * array.element_size;
    const bool streams = array.bypasses_cache && fills_whole_lines(elements, block, array.element_size);
    if (streams && step.kind == Step::Kind::Store) return tiling_.stream(argument, elements, block, array.element_size);
    is_tile_already = array.holds_compute_type && block.is_packed() && !streams;
  }
  if (step.kind == Step::Kind::Store) {
    if (argument != elements) step.store(argument, elements, block);
    return;
  }

  std::byte* result = is_tile_already ? elements : storage(step.result);
  switch (step.kind) {
    case Step::Kind::Fill: step.load(result, &step.immediate, {tile.width * tile.rows, 1, 0, 0}); break;
    case Step::Kind::Position: step.load(result, &tile.offsets[step.operand], block); break;
    case Step::Kind::Fold: step.fold(result, argument, tile.width, tile.rows); break;
    case Step::Kind::Load:
      if (!is_tile_already) step.load(result, elements, block);
      break;
    case Step::Kind::Spread:
      (tiling_.direction == FoldDirection::AlongRows ? block.row_step : block.step) = 1;
      step.load(result, argument, block);
      break;
    default:
      step.compute({.result = result,
                    .arguments = {argument, values_[step.arguments[1]], values_[step.arguments[2]]},
                    .count = tile.width * tile.rows,
                    .key = {draw_.seed, draw_.counter, static_cast<uint32_t>(step.immediate)}});
  }
  values_[step.result] = result;
}

}  // namespace ndg::core::cpu
