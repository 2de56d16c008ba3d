#include "loops/cpu/tile_machine.h"

#include <hwy/cache_control.h>

#include <bit>

#include "loops/cpu/prefetcher.h"

namespace ndg::core::cpu {
namespace {

static_assert(std::endian::native == std::endian::little, "a 32-bit constant is read from the start of its word");

constexpr int64_t kMinPrefetchedElements = 1 << 19;

// The extra line keeps registers out of each other's cache sets.
int64_t register_size(int64_t capacity) { return (ceil_divide(capacity * 8, kCacheLine) + 1) * kCacheLine; }

Block block_of(const Tile& tile, int operand) {
  return {tile.width, tile.rows, tile.across->strides[operand], tile.down->strides[operand]};
}

bool fills_whole_lines(const std::byte* first, const Block& block, int64_t element_size) {
  const auto bytes = static_cast<uintptr_t>((block.width | block.row_step) * element_size);
  return block.step == 1 && (reinterpret_cast<uintptr_t>(first) | bytes) % kCacheLine == 0;
}

std::byte* locate(const KernelCall::Address& address, std::byte* const* arrays, std::byte* registers) {
  return (address.array < 0 ? registers : arrays[address.array]) + address.offset;
}

[[gnu::always_inline]] inline void execute(const KernelCall& call, std::byte* const* arrays, std::byte* registers,
                                           const Draw& draw) {
  const auto argument = [&](size_t i) { return locate(call.arguments[i], arrays, registers); };
  std::byte* result = locate(call.result, arrays, registers);
  if (const auto* compute = std::get_if<ComputeKernel>(&call.kernel)) {
    (*compute)({.result = result,
                .arguments = {argument(0), argument(1), argument(2)},
                .count = call.block.width * call.block.rows,
                .key = {draw.seed, draw.counter, static_cast<uint32_t>(call.immediate)}});
  } else if (const auto* load = std::get_if<LoadKernel>(&call.kernel)) {
    const bool is_immediate = call.arguments[0].array == KernelCall::Address::kImmediate;
    (*load)(result, is_immediate ? static_cast<const void*>(&call.immediate) : argument(0), call.block);
  } else if (const auto* store = std::get_if<StoreKernel>(&call.kernel)) {
    (*store)(argument(0), result, call.block);
  } else {
    std::get<FoldKernel>(call.kernel)(result, argument(0), call.block.width, call.block.rows);
  }
}

}  // namespace

void TileProgram::run(std::byte* const* arrays, const Draw& draw) const {
  std::byte* registers = thread_workspace(WorkspaceUse::Tiles, register_bytes);
  for (const KernelCall& call : calls) execute(call, arrays, registers, draw);
}

Tiling::Tiling(const LoopNest& nest, int64_t tile_capacity, FoldDirection fold_direction, bool tiles_go_down)
    : capacity(tile_capacity), direction(fold_direction), goes_down(tiles_go_down) {
  const int64_t elements = trip_count(loops_from(nest.kept, 0)) * trip_count(loops_from(nest.reduced, 0));
  prefetches = elements >= kMinPrefetchedElements && capacity <= kTileCapacity;
  for (const Operand& operand : nest.operands) {
    const bool is_plain = !operand.is_position && operand.dtype == compute_type(operand.dtype);
    const bool is_output = operands.size() >= nest.first_output;
    const bool streams = is_plain && is_output && elements * size_of(operand.dtype) >= kMinStreamedBytes;
    operands.push_back({operand.number, operand.is_position ? 0 : size_of(operand.dtype), is_plain, streams});
    if (streams) stream = stream_kernel();
  }
}

TileMachine::TileMachine(const TileCode& code, const Tiling& tiling, std::byte* const* arrays, const Draw& draw,
                         TileProgram* unrolled)
    : tiling_(tiling),
      arrays_(arrays),
      draw_(draw),
      unrolled_(unrolled),
      register_bytes_(register_size(tiling.capacity)),
      memory_(thread_workspace(WorkspaceUse::Tiles, code.registers * register_bytes_)),
      values_(code.registers) {
  if (unrolled != nullptr) unrolled->register_bytes = code.registers * register_bytes_;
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

[[gnu::always_inline]] inline void TileMachine::emit(const KernelCall& call) {
  unrolled_ != nullptr ? unrolled_->calls.push_back(KernelCall(call)) : execute(call, arrays_, memory_, draw_);
}

void TileMachine::run(const Step& step, const Tile& tile) {
  constexpr Address kImmediate{Address::kImmediate, 0};
  const Address argument = values_[step.arguments[0]];
  Block block{tile.width, tile.rows, 0, 0};
  Address elements{};
  bool is_tile_already = false;
  if (step.operand >= 0 && step.kind != Step::Kind::Repeat) {
    const Tiling::Array& array = tiling_.operands[step.operand];
    block = block_of(tile, step.operand);
    elements = {array.number, tile.offsets[step.operand] * array.element_size};
    const bool streams =
        array.bypasses_cache && fills_whole_lines(locate(elements, arrays_, memory_), block, array.element_size);
    if (streams && step.kind == Step::Kind::Store) {
      return tiling_.stream(locate(argument, arrays_, memory_), locate(elements, arrays_, memory_), block,
                            array.element_size);
    }
    is_tile_already = array.holds_compute_type && block.is_packed() && !streams;
  }
  if (step.kind == Step::Kind::Store) {
    if (argument != elements) emit({step.store, elements, {argument}, block, 0});
    return;
  }

  const Address result = is_tile_already ? elements : Address{Address::kRegisters, step.result * register_bytes_};
  switch (step.kind) {
    case Step::Kind::Fill:
      emit({step.load, result, {kImmediate}, {tile.width * tile.rows, 1, 0, 0}, step.immediate});
      break;
    case Step::Kind::Repeat:
      emit({step.load, result, {Address{tiling_.operands[step.operand].number, 0}}, {tile.width, 1, 0, 0}, 0});
      break;
    case Step::Kind::Position:
      emit({step.load, result, {kImmediate}, block, static_cast<uint64_t>(tile.offsets[step.operand])});
      break;
    case Step::Kind::Fold: emit({step.fold, result, {argument}, block, 0}); break;
    case Step::Kind::Load:
      if (!is_tile_already) emit({step.load, result, {elements}, block, 0});
      break;
    case Step::Kind::Spread:
      (tiling_.direction == FoldDirection::AlongRows ? block.row_step : block.step) = 1;
      emit({step.load, result, {argument}, block, 0});
      break;
    default:
      emit({step.compute,
            result,
            {argument, values_[step.arguments[1]], values_[step.arguments[2]]},
            block,
            step.immediate});
  }
  values_[step.result] = result;
}

}  // namespace ndg::core::cpu
