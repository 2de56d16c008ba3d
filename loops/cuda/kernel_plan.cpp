#include "loops/cuda/kernel_plan.h"

#include <algorithm>
#include <bit>

#include "loops/schedule.h"
#include "loops/simplify.h"

namespace ndg::core::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kWarp = 32;
constexpr int64_t kVectorsInLine = 8;  // This many threads read a whole cache line together.
constexpr int64_t kThreadsPerMultiprocessor = 2048;
constexpr int64_t kSharedBytes = 40 << 10;
constexpr int64_t kTripsPerMember = 4;
constexpr int64_t kLoadsInFlight = 8;
constexpr int64_t kMinTileSide = 16;
constexpr int64_t kMaxFloat32Terms = 1024;  // This many equal halves add up exactly in float32.
constexpr int64_t kMaxResidentValues = 32;  // One thread keeps at most this many of each value in registers.
constexpr int kValuesOfHeavyFormula = 8;
constexpr int64_t kBlocksPerMultiprocessor = 4;  // This many fit at once, so no chunk waits for another to end.

int power_of_two_from(int64_t count, int64_t limit) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, limit))));
}

// The limit has a margin, since a thread's cursor may pass the end of the loops.
bool needs_wide_index(std::span<const Dimension* const> loops, size_t operands) {
  constexpr int64_t kLimit = 1 << 30;
  int64_t count = 1;
  Offsets reach(operands, 0);
  for (const Dimension* loop : loops) {
    count *= std::max<int64_t>(loop->size, 1);
    for (size_t i = 0; i < operands; ++i) reach[i] += loop->size * std::abs(loop->strides[i]);
  }
  return count > kLimit || std::ranges::any_of(reach, [](int64_t offset) { return offset > kLimit; });
}

template <typename T>
void append_bytes(std::string& text, const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  text.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

KernelPlan::KernelPlan(const Program& program, LoopNest& nest, int multiprocessors, OutputSet summed) {
  layout.summed = summed.to_ulong();
  const bool reduces = program.uses(Domain::Reduction);
  // A shorter side, such as the 3 x 3 taps of a filter, would leave most of a tile empty.
  const bool tiled =
      !reduces && nest.pair_transposed_loop() && std::min(nest.kept[0].size, nest.kept[1].size) >= kMinTileSide;
  for (const Dimension& loop : nest.kept) {
    if (loop.size != 1 || loops.empty()) loops.push_back(&loop);
  }
  layout.kept_loops = static_cast<int>(loops.size());
  if (reduces) {
    for (const Dimension& loop : nest.reduced) loops.push_back(&loop);
    layout.reduced_loops = static_cast<int>(nest.reduced.size());
    const bool across_rows = nest.reduced[0].size == 1 || nest.is_faster(nest.kept[0], nest.reduced[0]);
    layout.lane_loop = across_rows ? 0 : layout.kept_loops;
  }
  layout.wide_index = needs_wide_index({loops.data(), loops.size()}, nest.operands.size()) ? 1 : 0;
  for (const Dimension* loop : loops) trips.push_back(loop->size);

  if (tiled) {
    plan_tiles(nest);
  } else {
    find_invariants(program, nest, multiprocessors);
    find_shared_by_rows(nest, multiprocessors);
    plan_lanes(program, nest);
  }
  if (!reduces && layout.invariant != 0) plan_columns(multiprocessors);
  for (int loop = 0; loop < std::ssize(loops); ++loop)
    (loop < layout.kept_loops ? kept_trips : reduced_trips) *= trips[loop];
  // Random fills are bound by arithmetic, so a thread's start is spread over several trips.
  if (!tiled && (program.uses(Primitive::Uniform) || program.uses(Primitive::Normal))) layout.items = kTripsPerMember;
  const int64_t trips_in_block = int64_t{layout.block} * (layout.invariant != 0 ? 1 : layout.items);
  blocks = tiled ? kept_trips : ceil_divide(kept_trips, trips_in_block);
  if (reduces) plan_teams(program, nest, multiprocessors);
}

// A thread's items lie along the reduced loops. In a map they lie along the second of two loops, if that leaves enough
// threads to fill the GPU.
void KernelPlan::find_invariants(const Program& program, const LoopNest& nest, int multiprocessors) {
  if (layout.lane_loop != 0 || program.uses(Primitive::Position) || program.uses(Domain::Random)) return;
  const bool is_map = layout.reduced_loops == 0;
  if (is_map && (loops.size() != 2 || loops[1]->size < kTripsPerMember * kWarp ||
                 loops[0]->size * loops[1]->size < multiprocessors * kThreadsPerMultiprocessor * kTripsPerMember))
    return;
  OutputSet invariant;
  bool has_vector = false;
  for (size_t i = 0; i < std::min(nest.operands.size(), invariant.size()); ++i) {
    invariant[i] = std::all_of(loops.begin() + (is_map ? 1 : layout.kept_loops), loops.end(),
                               [&](const Dimension* loop) { return loop->strides[i] == 0 && loop->size > 1; });
    has_vector = has_vector || (invariant[i] && loops[0]->strides[i] != 0);
  }
  layout.invariant = has_vector ? invariant.to_ulong() : 0;
}

// The more rounds of items a thread takes, the less its invariants cost, as long as the GPU has blocks to spare.
void KernelPlan::plan_columns(int multiprocessors) {
  constexpr int64_t kMaxRounds = 4;
  layout.items = kTripsPerMember;
  const int64_t enough = multiprocessors * kThreadsPerMultiprocessor * layout.items;
  trips[1] = ceil_divide(trips[1], layout.items * std::clamp<int64_t>(trips[0] * trips[1] / enough, 1, kMaxRounds));
}

// With few rows, the time is that of one thread, which had better start all its loads at once.
void KernelPlan::find_shared_by_rows(const LoopNest& nest, int multiprocessors) {
  const std::span kept(loops.data(), layout.kept_loops);
  int64_t count = 1;
  for (const Dimension* loop : loops) count *= loop->size;
  if (layout.lane_loop == 0 || layout.summed != 0 || loops[0]->size < multiprocessors ||
      count < multiprocessors * kThreadsPerMultiprocessor * kTripsPerMember)
    return;
  OutputSet shared;
  for (size_t i = 0; i < std::min(nest.first_output, shared.size()); ++i)
    shared[i] = std::ranges::all_of(kept, [&](const Dimension* loop) { return loop->strides[i] == 0; });
  layout.shared_by_rows = shared.to_ulong();
}

void KernelPlan::plan_lanes(const Program& program, const LoopNest& nest) {
  const auto is_cached = [&](size_t operand) {
    return layout.is_invariant(operand) || layout.is_shared_by_rows(operand);
  };
  const Dimension& along = *loops[layout.lane_loop];
  int64_t widest = 2;
  for (size_t i = 0; i < nest.operands.size(); ++i) {
    const bool is_summed = i >= nest.first_output && i - nest.first_output < OutputSet().size() &&
                           OutputSet(layout.summed)[i - nest.first_output];
    if (along.strides[i] == 1 && !nest.operands[i].is_position && !is_summed && !is_cached(i))
      widest = std::max(widest, size_of(nest.operands[i].dtype));
  }
  const int64_t lanes = std::max<int64_t>(kVectorBytes / widest, program.uses(Domain::Random) ? 4 : 1);

  for (size_t i = 0; i < nest.operands.size(); ++i) {
    const Operand& operand = nest.operands[i];
    const int64_t bytes = operand.is_position ? 1 : lanes * size_of(operand.dtype);
    const bool aligned = reinterpret_cast<uintptr_t>(operand.data) % std::min(bytes, kVectorBytes) == 0 &&
                         std::ranges::all_of(loops, [&](const Dimension* loop) {
                           return loop == &along || loop->strides[i] % lanes == 0;
                         });
    const bool is_vector = along.strides[i] == 1 && aligned && (bytes <= kVectorBytes || is_cached(i));
    access.push_back(along.strides[i] == 0 ? Access::Uniform : is_vector ? Access::Vector : Access::Strided);
  }
  if (along.size < lanes || std::ranges::count(access, Access::Vector) == 0) {
    std::ranges::fill(access, Access::Strided);
    return;
  }
  layout.lanes = static_cast<int>(lanes);
  layout.ragged = along.size % lanes != 0 ? 1 : 0;
  trips[layout.lane_loop] = ceil_divide(along.size, lanes);
}

void KernelPlan::plan_tiles(const LoopNest& nest) {
  const auto staged_bytes = [&](size_t i) { return nest.is_transposed(i) ? size_of(nest.operands[i].dtype) : 0; };
  int64_t element_bytes = 0;
  for (size_t i = 0; i < nest.first_output; ++i) element_bytes += staged_bytes(i);
  const bool fills_large_tiles = std::min(loops[0]->size, loops[1]->size) > kWarp;
  layout.tile = fills_large_tiles && element_bytes * 64 * 65 <= kSharedBytes ? 64 : 32;

  int64_t room = kSharedBytes / layout.tile / (layout.tile + 1);
  for (size_t i = 0; i < nest.operands.size(); ++i) {
    const bool staged = i < nest.first_output && staged_bytes(i) > 0 && staged_bytes(i) <= room;
    if (staged) room -= staged_bytes(i);
    access.push_back(staged ? Access::Staged : Access::Strided);
  }
  for (int loop = 0; loop < 2; ++loop) trips[loop] = ceil_divide(trips[loop], layout.tile);
}

void KernelPlan::plan_teams(const Program& program, const LoopNest& nest, int multiprocessors) {
  const int64_t wanted_members = ceil_divide(reduced_trips, kTripsPerMember);
  if (layout.lane_loop == 0) {
    layout.team_low = power_of_two_from(kept_trips, layout.lanes > 1 ? kVectorsInLine : kWarp);
    // Few rows make many chunks, whose totals a larger block folds in fewer rounds.
    if (layout.has_many_totals() && kept_trips <= kWarp && wanted_members >= kThreadsWithManyTotals)
      layout.block = kThreadsWithManyTotals;
    team_high = layout.team_low * power_of_two_from(wanted_members, layout.block / layout.team_low);
  } else {
    team_high =
        std::max(power_of_two_from(reduced_trips, kVectorsInLine), power_of_two_from(wanted_members, layout.block));
    plan_resident_rows(program);
  }
  // A norm over a matrix's rows is bound by its instructions, of which a fixed team saves a tenth. A model has few
  // widths that fill a warp, and each gets a kernel.
  const bool is_over_matrix = layout.lane_loop != 0 && loops.size() == 2;
  layout.has_fixed_team = is_over_matrix && team_high >= kWarp ? 1 : 0;
  layout.max_team_high = is_over_matrix ? std::max<int>(team_high, kWarp / 2) : layout.block;
  blocks = ceil_divide(kept_trips, layout.block / members());
  if (layout.resident == 0) plan_streamed_rows(program, nest, multiprocessors);
}

// A row that is read again stays in its team's registers, if it fits there.
void KernelPlan::plan_resident_rows(const Program& program) {
  const Schedule schedule(program, false);
  const bool reads_row_again = schedule.passes.size() > 2 || schedule.has_element_outputs;
  const int64_t max_items = kMaxResidentValues / std::max(layout.lanes, 4);
  if (!reads_row_again || reduced_trips > 1024 * max_items) return;
  // A formula with several outputs keeps many values for each element, and so leaves a thread few of those.
  const auto is_of_elements = [&](int output) { return !schedule.is_row_value[output]; };
  const bool is_heavy = std::ranges::count_if(program.outputs, is_of_elements) > 2 || layout.summed != 0;
  const int64_t items = is_heavy ? std::max(kValuesOfHeavyFormula / layout.lanes, 1) : max_items;
  team_high = std::max(team_high, power_of_two_from(ceil_divide(reduced_trips, items), 1024));
  // Half a team may share a short row evenly, where a whole one would leave members idle.
  const int half = team_high / 2;
  if (half > 0 && reduced_trips == int64_t{3} * half && items >= 3) team_high = half;
  layout.block = std::max(layout.block, team_high);
  layout.resident = 1;
  layout.items = static_cast<int>(std::max<int64_t>(ceil_divide(reduced_trips, team_high), 1));
}

void KernelPlan::plan_streamed_rows(const Program& program, const LoopNest& nest, int multiprocessors) {
  layout.stores_early = stores_without_totals(program) ? 1 : 0;
  // All the loads of a thread's items are in flight together, so they need registers.
  const int64_t streams = std::ssize(nest.operands) - std::popcount(layout.invariant);
  const int64_t max_items =
      layout.has_many_totals() ? std::max<int64_t>(kLoadsInFlight / std::max<int64_t>(streams, 1), 2) : kTripsPerMember;
  layout.items = power_of_two_from(ceil_divide(reduced_trips, members()), max_items);
  const int64_t room =
      multiprocessors * (layout.has_many_totals() ? kThreadsWithManyTotals / layout.block : kBlocksPerMultiprocessor);
  // Each member gets some trips of its own, and few partial totals to fold.
  const int64_t wanted_members = ceil_divide(reduced_trips, kTripsPerMember);
  const int64_t max_chunks = std::min<int64_t>(wanted_members / 4 / members(), int64_t{32} * members());
  chunks = std::max<int64_t>(1, std::min(room / blocks, max_chunks));
  layout.chunked = chunks > 1 ? 1 : 0;
  bool reads_halves = layout.has_many_totals() && layout.invariant != 0;
  for (size_t i = 0; i < nest.operands.size(); ++i) {
    const DType dtype = nest.operands[i].dtype;
    reads_halves = reads_halves && dtype != DType::Float64 && (layout.is_invariant(i) || is_half(dtype));
  }
  layout.sums_in_float32 = reads_halves && reduced_trips <= chunks * members() * kMaxFloat32Terms ? 1 : 0;
}

std::string KernelPlan::signature(const Program& program) const {
  std::string bytes;
  bytes.reserve(128 + 24 * program.instructions.size());
  append_bytes(bytes, layout);
  append_bytes(bytes, program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    append_bytes(bytes, instruction.primitive);
    append_bytes(bytes, instruction.dtype);
    for (int argument : instruction.arguments()) append_bytes(bytes, argument);
    if (instruction.primitive == Primitive::Literal || instruction.domain() == Domain::Random) {
      append_bytes(bytes, instruction.immediate);
    }
  }
  for (int output : program.outputs) append_bytes(bytes, output);
  for (Access each : access) append_bytes(bytes, each);
  return bytes;
}

}  // namespace ndg::core::cuda
