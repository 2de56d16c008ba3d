// The CPU runs a formula with a vectorised interpreter: this file cuts the loops into cache-sized tiles and shares them
// between threads, and a TileMachine calls one precompiled kernel for each instruction on each tile.
#include "loops/cpu/engine.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "libnd4j/awake_team.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/cpu/row_search.h"
#include "loops/cpu/tile_machine.h"

namespace ndg::core::cpu {
namespace {

constexpr int64_t kMapTileCapacity = 512;
constexpr int64_t kTransposedTileWidth = 32;
// Work is counted as elements times instructions. Less than this is not worth waking a thread for.
constexpr int64_t kWorkPerThread = 1 << 17;
// Rows are cut into chunks until there are this many tasks. The number is fixed, as it decides the order of additions.
constexpr int64_t kEnoughTasks = 64;
constexpr int64_t kMinElementsPerChunk = 1 << 13;
constexpr int64_t kBareTileCapacity = 1 << 14;
constexpr int64_t kBareMapCapacity = 1 << 12;
constexpr int64_t kMinFoldedRowLength = 16;
constexpr int64_t kMaxUnrolledTiles = 2;  // So few tiles are never cut into chunks, prefetched or streamed.

int64_t grain_for(const Program& program, int64_t elements_per_task) {
  const int64_t cost = program.uses(Domain::Random) ? 16 : std::ssize(program.instructions) + 1;
  return std::max<int64_t>(1, kWorkPerThread / cost / std::max<int64_t>(elements_per_task, 1));
}

// Threads that are awake already are worth using for less.
int64_t at_present(int64_t grain) { return AwakeTeam::current() != nullptr ? ceil_divide(grain, 4) : grain; }

// Pieces cuts the first of some loops into pieces of `length`.
class Pieces {
 public:
  Pieces(std::span<const Dimension> loops, int64_t longest)
      : loops_(loops),
        length_(std::clamp<int64_t>(loops[0].size, 1, longest)),
        per_line_(ceil_divide(loops[0].size, length_)),
        count_(per_line_ * trip_count(loops.subspan(1))) {}

  const Dimension* loop() const { return loops_.data(); }
  int64_t length() const { return length_; }
  int64_t count() const { return count_; }

  // Moves `offsets` to the start of a piece, and returns its length.
  int64_t seek(int64_t piece, Offsets& offsets) const {
    if (piece == 0) return std::min(length_, loops_[0].size);
    const int64_t start = piece % per_line_ * length_;
    advance(offsets, loops_[0], start);
    advance(offsets, loops_.subspan(1), piece / per_line_);
    return std::min(length_, loops_[0].size - start);
  }

 private:
  std::span<const Dimension> loops_;
  int64_t length_;
  int64_t per_line_;
  int64_t count_;
};

// Returns whether the program is one step between contiguous arrays. It then works on the arrays themselves, in long
// tiles, and the processor's own prefetching keeps up with it.
bool is_bare_map(const Program& program, const LoopNest& nest) {
  const auto is_plain = [](const Operand& each) { return !each.is_position && each.dtype == compute_type(each.dtype); };
  const Dimension& loop = nest.kept[0];
  return program.instructions.size() == nest.first_output + 1 && !program.uses(Domain::Random) &&
         std::ranges::all_of(nest.operands, is_plain) &&
         std::ranges::all_of(loop.strides, [](int64_t stride) { return stride == 1; }) && nest.kept[1].size == 1 &&
         loop.size >= 4 * kBareMapCapacity && loop.size * size_of(nest.operands.back().dtype) < kMinStreamedBytes;
}

// Transposed tiles are taken from top to bottom, so that it is the reads that run through memory in order.
class Map {
 public:
  Map(const Program& program, const Launch& launch)
      : nest_(program, launch.shape, launch.inputs, launch.outputs),
        transposes_(nest_.pair_transposed_loop()),
        capacity_(is_bare_map(program, nest_) ? kBareMapCapacity : kMapTileCapacity),
        columns_({nest_.kept.data(), 1}, transposes_ ? kTransposedTileWidth : capacity_),
        rows_(loops_from(nest_.kept, 1), (transposes_ ? kTileCapacity : capacity_) / columns_.length()),
        code_(compile(program, Schedule(program, false), nest_, FoldDirection::AlongRows, launch.is_in_place)),
        tiling_(nest_, columns_.length() * rows_.length(), FoldDirection::AlongRows,
                transposes_ || columns_.count() == 1),
        stacked_(transposes_ ? ceil_divide(nest_.kept[1].size, rows_.length()) : 1),
        grain_(grain_for(program, tiling_.capacity)) {}

  int64_t tiles() const { return columns_.count() * rows_.count(); }

  void run(std::byte* const* arrays, const Draw& draw, TileProgram* unrolled = nullptr) const {
    const int64_t across = columns_.count();
    parallel_for(tiles(), unrolled != nullptr ? kMaxUnrolledTiles : at_present(grain_),
                 [&](int64_t begin, int64_t end) {
                   TileMachine machine(code_, tiling_, arrays, draw, unrolled);
                   Tile tile{.across = columns_.loop(), .down = rows_.loop()};
                   for (int64_t number = begin; number < end; ++number) {
                     const int64_t stack = number / stacked_;
                     tile.offsets.assign(nest_.operands.size(), 0);
                     tile.width = columns_.seek(stack % across, tile.offsets);
                     tile.rows = rows_.seek(stack / across * stacked_ + number % stacked_, tile.offsets);
                     machine.sweep(code_.passes[0].element_steps, tile);
                   }
                 });
  }

 private:
  LoopNest nest_;
  bool transposes_;
  int64_t capacity_;
  Pieces columns_;
  Pieces rows_;
  TileCode code_;
  Tiling tiling_;
  int64_t stacked_;
  int64_t grain_;
};

FoldDirection choose_direction(const LoopNest& nest) {
  const Dimension& kept = nest.kept[0];
  const Dimension& reduced = nest.reduced[0];
  if (std::min(kept.size, reduced.size) < kMinFoldedRowLength) {
    return reduced.size >= kept.size ? FoldDirection::AlongRows : FoldDirection::DownColumns;
  }
  return nest.is_faster(kept, reduced) ? FoldDirection::DownColumns : FoldDirection::AlongRows;
}

// Returns whether the program only folds an array that it can read in place. Its tiles then need not fit the cache, and
// long ones keep memory busier.
bool is_bare_fold(const Program& program, const LoopNest& nest, FoldDirection direction) {
  const Dimension& kept = nest.kept[0];
  const Dimension& reduced = nest.reduced[0];
  const bool has_packed_tiles =
      direction == FoldDirection::AlongRows
          ? reduced.strides[0] == 1 && (kept.strides[0] == reduced.size || reduced.size >= kBareTileCapacity)
          : kept.strides[0] == 1 && reduced.strides[0] == kept.size;
  const Operand& input = nest.operands[0];
  if (!has_packed_tiles || input.is_position || input.dtype != compute_type(input.dtype)) return false;
  const Schedule schedule(program, false);
  return schedule.passes.size() == 2 && schedule.passes[0].element_steps.size() == 1 && !schedule.has_element_outputs;
}

// A task is a group of rows, or one chunk of their elements if there are too few groups to keep the threads busy.
// Chunks leave partial totals, so each pass is then a parallel loop of its own.
class Reduction {
 public:
  Reduction(const Program& program, const Launch& launch)
      : nest_(program, launch.shape, launch.inputs, launch.outputs),
        direction_(choose_direction(nest_)),
        capacity_(is_bare_fold(program, nest_, direction_) ? kBareTileCapacity : kTileCapacity),
        groups_(loops_from(nest_.kept, 0), longest_piece(FoldDirection::DownColumns, nest_.reduced[0])),
        sweeps_(loops_from(nest_.reduced, 0), longest_piece(FoldDirection::AlongRows, nest_.kept[0])),
        chunks_(std::max<int64_t>(
            1, std::min(kEnoughTasks / groups_.count(),
                        sweeps_.count() / std::max(kMinElementsPerChunk / capacity_, kMaxUnrolledTiles)))),
        code_(compile(program, Schedule(program, sweeps_.count() == 1), nest_, direction_, launch.is_in_place)),
        tiling_(nest_, groups_.length() * sweeps_.length(), direction_,
                direction_ == FoldDirection::DownColumns || sweeps_.count() == 1),
        grain_(grain_for(program, tiling_.capacity * sweeps_.count() / chunks_)) {}

  int64_t tiles() const { return groups_.count() * std::max<int64_t>(sweeps_.count(), 1); }

  void run(std::byte* const* arrays, const Draw& draw, TileProgram* unrolled = nullptr) const {
    const size_t last = code_.passes.size() - 1;
    if (chunks_ == 1) return run_tasks(arrays, draw, {}, 0, last, unrolled);
    Partials partials;
    for (const TileCode::PassCode& pass : code_.passes) {
      partials.emplace_back(Device::cpu(), DType::UInt8,
                            Shape{std::ssize(pass.totals), groups_.count(), chunks_, group_bytes()});
    }
    for (size_t pass = 0; pass <= last; ++pass) {
      run_tasks(arrays, draw, partials, pass, pass);
      merge_partials(partials[pass], code_.passes[pass].totals);
    }
  }

 private:
  using Partials = std::vector<Scratch>;  // Each pass has one array.

  // The loop that runs across a tile takes what it can, and the other takes what is left.
  int64_t longest_piece(FoldDirection across_if, const Dimension& other) const {
    return direction_ == across_if ? capacity_ : capacity_ / std::clamp<int64_t>(other.size, 1, capacity_);
  }

  int64_t group_bytes() const { return groups_.length() * 8; }

  std::byte* partial(const Scratch& partials, size_t total, int64_t group, int64_t chunk) const {
    return partials.data + ((total * groups_.count() + group) * chunks_ + chunk) * group_bytes();
  }

  // Merges every chunk's totals into those of the first chunk.
  void merge_partials(const Scratch& partials, const std::vector<TileCode::Total>& totals) const {
    for (int64_t group = 0; group < groups_.count(); ++group) {
      Offsets unused(nest_.operands.size(), 0);
      const int64_t rows = groups_.seek(group, unused);
      for (size_t i = 0; i < totals.size(); ++i) {
        for (int64_t chunk = 1; chunk < chunks_; ++chunk)
          totals[i].merge(partial(partials, i, group, 0), partial(partials, i, group, chunk), rows, 1);
      }
    }
  }

  // Sweeps the passes from `first` to `last`. Those before them have left partial totals.
  void run_tasks(std::byte* const* arrays, const Draw& draw, const Partials& partials, size_t first, size_t last,
                 TileProgram* unrolled = nullptr) const {
    const int64_t chunks = code_.passes[first].element_steps.empty() ? 1 : chunks_;
    parallel_for(groups_.count() * chunks, unrolled != nullptr ? kMaxUnrolledTiles : at_present(grain_),
                 [&](int64_t begin, int64_t end) {
                   TileMachine machine(code_, tiling_, arrays, draw, unrolled);
                   const HeldLimits limits = held_limits();
                   for (int64_t task = begin; task < end; ++task) {
                     run_task(machine, limits, partials, task % groups_.count(), task / groups_.count(), first, last);
                   }
                 });
  }

  void run_task(TileMachine& machine, HeldLimits limits, const Partials& partials, int64_t group, int64_t chunk,
                size_t first, size_t last) const {
    Tile rows{Offsets(nest_.operands.size(), 0), groups_.loop(), sweeps_.loop(), 0, 1};
    rows.width = groups_.seek(group, rows.offsets);
    for (size_t number = 0; number <= last; ++number) {
      const TileCode::PassCode& pass = code_.passes[number];
      machine.run(pass.row_steps, rows);
      for (const TileCode::Total& total : pass.totals) machine.run(total.start, rows);
      if (number >= first && !pass.element_steps.empty()) sweep(machine, limits, pass.element_steps, rows, chunk);
      for (size_t i = 0; chunks_ > 1 && i < pass.totals.size(); ++i) {
        std::byte* totals = machine.storage(pass.totals[i].start.result);
        if (number >= first) {
          std::memcpy(partial(partials[number], i, group, chunk), totals, group_bytes());
        } else {
          std::memcpy(totals, partial(partials[number], i, group, 0), group_bytes());
        }
      }
    }
    if (last + 1 == code_.passes.size() && chunk == 0) machine.run(code_.row_stores, rows);
  }

  void sweep(TileMachine& machine, HeldLimits limits, const Steps& steps, const Tile& rows, int64_t chunk) const {
    const bool along_rows = direction_ == FoldDirection::AlongRows;
    Tile tile = rows;
    if (along_rows) tile = {{}, sweeps_.loop(), groups_.loop(), 0, rows.width};
    const int64_t per_chunk = ceil_divide(sweeps_.count(), chunks_);
    const int64_t end = std::min(sweeps_.count(), (chunk + 1) * per_chunk);
    for (int64_t piece = chunk * per_chunk; piece < end; ++piece) {
      limits.check();
      tile.offsets = rows.offsets;
      (along_rows ? tile.width : tile.rows) = sweeps_.seek(piece, tile.offsets);
      machine.sweep(steps, tile);
    }
  }

  LoopNest nest_;
  FoldDirection direction_;
  int64_t capacity_;
  Pieces groups_;
  Pieces sweeps_;
  int64_t chunks_;
  TileCode code_;
  Tiling tiling_;
  int64_t grain_;
};

template <typename Loop>
std::function<void(std::byte* const*)> prepared(const Program& program, const Launch& launch) {
  const auto loop = std::make_shared<const Loop>(program, launch);
  if (loop->tiles() > kMaxUnrolledTiles) return [loop](std::byte* const* arrays) { loop->run(arrays, {}); };
  TileProgram unrolled;
  loop->run(nullptr, {}, &unrolled);
  return [unrolled](std::byte* const* arrays) { unrolled.run(arrays, {}); };
}

}  // namespace

std::function<void(std::byte* const*)> prepare(const Program& program, const Launch& launch) {
  if (auto search = prepare_row_search(program, launch)) return search;
  return program.uses(Domain::Reduction) ? prepared<Reduction>(program, launch) : prepared<Map>(program, launch);
}

void run(const Program& program, const Launch& launch) {
  SmallVector<std::byte*, 12> arrays;
  for (const View& input : launch.inputs) arrays.push_back(input.data);
  for (const View& output : launch.outputs) arrays.push_back(output.data);
  if (const auto search = prepare_row_search(program, launch)) return search(arrays.data());
  if (program.uses(Domain::Reduction)) return Reduction(program, launch).run(arrays.data(), launch.draw);
  Map(program, launch).run(arrays.data(), launch.draw);
}

}  // namespace ndg::core::cpu
