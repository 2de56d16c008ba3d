#include "loops/cpu/engine.h"

#include <algorithm>
#include <cstring>

#include "libnd4j/threads.h"
#include "loops/cpu/tile_machine.h"

namespace ndg::core::cpu {
namespace {

constexpr int64_t kMapTileCapacity = 512;
constexpr int64_t kTransposedTileWidth = 32;
// Elements times instructions. Less than this is not worth waking a thread for.
constexpr int64_t kWorkPerThread = 1 << 17;
// Rows are cut into chunks until there are this many tasks. It is fixed, as it decides the order of additions.
constexpr int64_t kEnoughTasks = 64;
constexpr int64_t kFewestElementsPerChunk = 1 << 15;
constexpr int64_t kBareTileCapacity = 1 << 14;
constexpr int64_t kShortestFoldedRow = 16;

int64_t grain_for(const Program& program, int64_t elements_per_task) {
  const int64_t cost = program.uses(Domain::Random) ? 16 : std::ssize(program.instructions) + 1;
  return std::max<int64_t>(1, kWorkPerThread / cost / std::max<int64_t>(elements_per_task, 1));
}

// Some loops, of which the first is cut into pieces of `length`.
class Pieces {
 public:
  Pieces(std::span<const Dimension> loops, int64_t longest)
      : loops_(loops),
        length_(std::clamp<int64_t>(loops[0].size, 1, longest)),
        per_line_(ceil_divide(loops[0].size, length_)) {}

  const Dimension* loop() const { return loops_.data(); }
  int64_t length() const { return length_; }
  int64_t count() const { return per_line_ * trip_count(loops_.subspan(1)); }

  // Moves `offsets` to the start of a piece, and returns its length.
  int64_t seek(int64_t piece, Offsets& offsets) const {
    const int64_t start = piece % per_line_ * length_;
    advance(offsets, loops_[0], start);
    advance(offsets, loops_.subspan(1), piece / per_line_);
    return std::min(length_, loops_[0].size - start);
  }

 private:
  std::span<const Dimension> loops_;
  int64_t length_;
  int64_t per_line_;
};

// Transposed tiles are taken from top to bottom, so that it is the reads that run through memory in order.
void map(const Program& program, LoopNest& nest, const Draw& draw) {
  const bool transposes = nest.pair_transposed_loop();
  const Pieces columns({nest.kept.data(), 1}, transposes ? kTransposedTileWidth : kMapTileCapacity);
  const Pieces rows(loops_from(nest.kept, 1), (transposes ? kTileCapacity : kMapTileCapacity) / columns.length());
  const TileCode code = compile(program, Schedule(program, false), nest, FoldDirection::AlongRows);
  const Tiling tiling{columns.length() * rows.length(), FoldDirection::AlongRows, transposes || columns.count() == 1};
  const int64_t across = columns.count();
  const int64_t stacked = transposes ? ceil_divide(nest.kept[1].size, rows.length()) : 1;

  parallel_for(across * rows.count(), grain_for(program, tiling.capacity), [&](int64_t begin, int64_t end) {
    TileMachine machine(code, nest, draw, tiling);
    Tile tile{.across = columns.loop(), .down = rows.loop()};
    for (int64_t number = begin; number < end; ++number) {
      const int64_t stack = number / stacked;
      tile.offsets.assign(nest.operands.size(), 0);
      tile.width = columns.seek(stack % across, tile.offsets);
      tile.rows = rows.seek(stack / across * stacked + number % stacked, tile.offsets);
      machine.sweep(code.passes[0].element_steps, tile);
    }
  });
}

FoldDirection choose_direction(const LoopNest& nest) {
  const Dimension& kept = nest.kept[0];
  const Dimension& reduced = nest.reduced[0];
  if (std::min(kept.size, reduced.size) < kShortestFoldedRow) {
    return reduced.size >= kept.size ? FoldDirection::AlongRows : FoldDirection::DownColumns;
  }
  return nest.is_faster(kept, reduced) ? FoldDirection::DownColumns : FoldDirection::AlongRows;
}

// Whether the program only folds an array that it can read in place. Its tiles then need not fit the cache, and long
// ones keep memory busier.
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
  Reduction(const Program& program, const LoopNest& nest, const Draw& draw)
      : program_(program),
        nest_(nest),
        draw_(draw),
        direction_(choose_direction(nest)),
        capacity_(is_bare_fold(program, nest, direction_) ? kBareTileCapacity : kTileCapacity),
        groups_(loops_from(nest.kept, 0), longest_piece(FoldDirection::DownColumns, nest.reduced[0])),
        sweeps_(loops_from(nest.reduced, 0), longest_piece(FoldDirection::AlongRows, nest.kept[0])),
        chunks_(std::max<int64_t>(
            1, std::min(kEnoughTasks / groups_.count(), sweeps_.count() * capacity_ / kFewestElementsPerChunk))),
        schedule_(program, sweeps_.count() == 1),
        code_(compile(program, schedule_, nest, direction_)) {}

  void run() {
    const size_t last = code_.passes.size() - 1;
    if (chunks_ == 1) return run_tasks(0, last);
    for (const TileCode::PassCode& pass : code_.passes) {
      partials_.emplace_back(Device::cpu(), pass.totals.size() * groups_.count() * chunks_ * group_bytes());
    }
    for (size_t pass = 0; pass <= last; ++pass) {
      run_tasks(pass, pass);
      merge_partials(pass);
    }
  }

 private:
  // The loop that runs across a tile takes what it can, and the other takes what is left.
  int64_t longest_piece(FoldDirection across_if, const Dimension& other) const {
    return direction_ == across_if ? capacity_ : capacity_ / std::clamp<int64_t>(other.size, 1, capacity_);
  }

  int64_t group_bytes() const { return groups_.length() * 8; }

  std::byte* partial(size_t pass, size_t total, int64_t group, int64_t chunk) const {
    return partials_[pass].data() + ((total * groups_.count() + group) * chunks_ + chunk) * group_bytes();
  }

  // Into those of the first chunk.
  void merge_partials(size_t pass) const {
    const std::vector<TileCode::Total>& totals = code_.passes[pass].totals;
    for (int64_t group = 0; group < groups_.count(); ++group) {
      Offsets unused(nest_.operands.size(), 0);
      const int64_t rows = groups_.seek(group, unused);
      for (size_t i = 0; i < totals.size(); ++i) {
        for (int64_t chunk = 1; chunk < chunks_; ++chunk)
          totals[i].merge(partial(pass, i, group, 0), partial(pass, i, group, chunk), rows, 1);
      }
    }
  }

  // Sweeps the passes from `first` to `last`. Those before them have left partial totals.
  void run_tasks(size_t first, size_t last) const {
    const int64_t capacity = groups_.length() * sweeps_.length();
    const int64_t grain = grain_for(program_, capacity * sweeps_.count() / chunks_);
    const int64_t chunks = code_.passes[first].element_steps.empty() ? 1 : chunks_;
    parallel_for(groups_.count() * chunks, grain, [&](int64_t begin, int64_t end) {
      TileMachine machine(code_, nest_, draw_,
                          {capacity, direction_, direction_ == FoldDirection::DownColumns || sweeps_.count() == 1});
      for (int64_t task = begin; task < end; ++task) {
        run_task(machine, task % groups_.count(), task / groups_.count(), first, last);
      }
    });
  }

  void run_task(TileMachine& machine, int64_t group, int64_t chunk, size_t first, size_t last) const {
    Tile rows{Offsets(nest_.operands.size(), 0), groups_.loop(), sweeps_.loop(), 0, 1};
    rows.width = groups_.seek(group, rows.offsets);
    for (size_t number = 0; number <= last; ++number) {
      const TileCode::PassCode& pass = code_.passes[number];
      machine.run(pass.row_steps, rows);
      for (const TileCode::Total& total : pass.totals) machine.run(total.start, rows);
      if (number >= first && !pass.element_steps.empty()) sweep(machine, pass.element_steps, rows, chunk);
      for (size_t i = 0; chunks_ > 1 && i < pass.totals.size(); ++i) {
        std::byte* totals = machine.storage(pass.totals[i].start.result);
        if (number >= first) {
          std::memcpy(partial(number, i, group, chunk), totals, group_bytes());
        } else {
          std::memcpy(totals, partial(number, i, group, 0), group_bytes());
        }
      }
    }
    if (last + 1 == code_.passes.size() && chunk == 0) machine.run(code_.row_stores, rows);
  }

  void sweep(TileMachine& machine, const Steps& steps, const Tile& rows, int64_t chunk) const {
    const bool along_rows = direction_ == FoldDirection::AlongRows;
    Tile tile = rows;
    if (along_rows) tile = {{}, sweeps_.loop(), groups_.loop(), 0, rows.width};
    const int64_t per_chunk = ceil_divide(sweeps_.count(), chunks_);
    const int64_t end = std::min(sweeps_.count(), (chunk + 1) * per_chunk);
    for (int64_t piece = chunk * per_chunk; piece < end; ++piece) {
      tile.offsets = rows.offsets;
      (along_rows ? tile.width : tile.rows) = sweeps_.seek(piece, tile.offsets);
      machine.sweep(steps, tile);
    }
  }

  const Program& program_;
  const LoopNest& nest_;
  Draw draw_;
  FoldDirection direction_;
  int64_t capacity_;
  Pieces groups_;
  Pieces sweeps_;
  int64_t chunks_;
  Schedule schedule_;
  TileCode code_;
  std::vector<Memory> partials_;
};

}  // namespace

void run(const Program& program, const Launch& launch) {
  LoopNest nest(program, launch.shape, launch.inputs, launch.outputs);
  if (program.uses(Domain::Reduction)) {
    Reduction(program, nest, launch.draw).run();
  } else {
    map(program, nest, launch.draw);
  }
}

}  // namespace ndg::core::cpu
