#include "loops/cpu/tile_machine.h"

#include <bit>

namespace ndg::core::cpu {
namespace {

static_assert(std::endian::native == std::endian::little, "a 32-bit constant is read from the start of its word");

constexpr int64_t kCacheLine = 64;

// The extra line keeps registers out of each other's cache sets.
int64_t register_size(int64_t capacity) { return (ceil_divide(capacity * 8, kCacheLine) + 1) * kCacheLine; }

}  // namespace

TileMachine::TileMachine(const TileCode& code, const LoopNest& nest, const Draw& draw, int64_t capacity,
                         FoldDirection direction)
    : nest_(nest),
      draw_(draw),
      direction_(direction),
      register_bytes_(register_size(capacity)),
      memory_(Device::cpu(), code.registers * register_bytes_),
      values_(code.registers) {
  run(code.constants, {.offsets = {}, .across = nullptr, .down = nullptr, .width = capacity, .rows = 1});
}

void TileMachine::run(const Step& step, const Tile& tile) {
  Block block{tile.width, tile.rows, 0, 0};
  std::byte* elements = nullptr;
  bool is_tile_already = false;
  if (step.operand >= 0) {
    const Operand& operand = nest_.operands[step.operand];
    block.step = tile.across->strides[step.operand];
    block.row_step = tile.down->strides[step.operand];
    if (!operand.is_position) elements = operand.data + tile.offsets[step.operand] * size_of(operand.dtype);
    is_tile_already = !operand.is_position && operand.dtype == compute_type(operand.dtype) && block.is_packed();
  }
  const void* argument = values_[step.arguments[0]];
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
      (direction_ == FoldDirection::AlongRows ? block.row_step : block.step) = 1;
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
