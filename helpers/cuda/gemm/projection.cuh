// A product of a few rows with a matrix of weights, with the RMS norm before it and the element-wise work after it. It
// is bound by reading the weights. A block takes whole tiles, and its warps share out a tile's depth. Each warp streams
// its units through a ring in shared memory, which it fills while the kernel before this one still runs.
//
// Rows that are normed are staged whole in shared memory. Others come through the ring with each unit, since an SM's
// loads return in order, and one that is issued only when it is wanted would wait for all the weights before it.
//
// Sixteen rows are more bytes than a tile's codes. A block then takes `Width` tiles at once, and reads the rows once
// for all.
//
// Half types use the tensor cores, with the weights as the left operand, and the rows as eight columns of the right.

enum class Activation { None, Relu, Swish, GeluErf, GeluTanh };

template <Activation Kind>
NDG_INLINE F32 activated(F32 x) {
  constexpr F32 kSqrtOfHalf = 0.70710678F, kTanhScale = 1.59576912F, kCubic = 0.044715F;
  if (Kind == Activation::None) return x;
  if (Kind == Activation::Relu) return x < 0 ? 0 : x;
  if (Kind == Activation::GeluErf) return 0.5F * x * erfcf(-kSqrtOfHalf * x);
  const F32 logit = Kind == Activation::Swish ? x : x * (kTanhScale + kTanhScale * kCubic * (x * x));
  const F32 odds = expf(-fabsf(logit));
  return x * ((logit > 0 ? 1 : odds) / (1 + odds));
}

template <typename T>
NDG_INLINE F32 plus_squares(F32 sum, Eight<T> elements) {
  UNROLLED for (const T element : elements.lane) sum = fmaf(widen(element), widen(element), sum);
  return sum;
}

template <typename T>
NDG_INLINE Eight<T> normed(Eight<T> elements, F32 factor, Eight<F32> gains) {
  UNROLLED for (int i = 0; i < kLaneDepth; ++i) elements.lane[i] =
      narrow<T>(widen(elements.lane[i]) * factor * gains.lane[i]);
  return elements;
}

template <typename T, typename Tiles, int Depth, int Rows, bool IsNormed, Activation Kind, bool IsGated, int Stages,
          int Width>
struct Projection {
  static constexpr int kWarps = kBlock / kWarp;
  static constexpr int kUnits = (Depth + Tiles::kUnitDepth - 1) / Tiles::kUnitDepth;
  static constexpr int kTurns = (kUnits + kWarps - 1) / kWarps;
  // The rows are counted in pieces of eight elements.
  static constexpr int kUnitPieces = Tiles::kUnitDepth / kLaneDepth;
  static constexpr int kRowPieces = kUnits * kUnitPieces;
  static constexpr int kPiecesOfThread = (kRowPieces + kBlock - 1) / kBlock;
  static constexpr bool kUsesTensorCores = !kIsSame<T, F32>;
  // Registers are left for the blocks of the kernels before and after this one.
  static constexpr int kBlocksOnSm = Width > 1 ? 1 : Rows > 8 || !kUsesTensorCores ? 2 : 4;
  // A lane reads so many rows, and has the totals of so many.
  static constexpr int kRowsRead = kUsesTensorCores ? (Rows + 7) / 8 : Rows;
  static constexpr int kRowsSummed = kUsesTensorCores ? 2 * kRowsRead : Rows;

  Tiles tiles;
  const T* x;
  const F32* gain;
  const T* bias;
  const T* residual;
  T* result;
  I64 rows, x_step, blocks_in_group;
  FloatField epsilon;

  // Both kinds of rows are laid out so that the banks of two neighbours differ.
  struct StagedRows {
    Eight<T> pieces[Rows][kRowPieces + 4];

    NDG_INLINE Eight<T>& at(int row, int piece) { return pieces[row][piece]; }
  };

  struct StreamedRows {
    Eight<T> pieces[kWarps][Stages][Rows][kUnitPieces];

    NDG_INLINE Eight<T>& at(int slot, int row, int piece) {
      return pieces[own_warp()][slot][row][kUsesTensorCores ? piece ^ row % 2 * 4 : piece];
    }
  };

  using TotalsOfWarps = F32[kWarps][Rows][kTileColumns];

  // The launch gives only the bytes of the kind of rows that is used.
  struct Shared {
    U8 rings[kWarps][Stages][Width][Tiles::kUnitBytes];
    TotalsOfWarps totals[Width];
    union {
      StagedRows staged;
      StreamedRows streamed;
    };
  };

  using Totals = F32[kRowsSummed][2];
  using Gains = Eight<F32>[kPiecesOfThread];

  // This goes through a warp's units in the order of their use.
  struct Cursor {
    int tile, turn;

    NDG_INLINE int unit() const { return turn * kWarps + own_warp(); }
  };

  NDG_INLINE int first_row() const { return blockIdx.x / U32(blocks_in_group) * Rows; }
  NDG_INLINE int first_tile() const { return blockIdx.x % U32(blocks_in_group); }
  NDG_INLINE int tile_after(int tile, int count) const { return tile + count * int(blocks_in_group); }
  NDG_INLINE bool has_unit(const Cursor& at) const { return at.tile < tiles.tiling.tiles() && at.unit() < kUnits; }

  NDG_INLINE void advance(Cursor& at) const {
    if (++at.turn == kTurns) at = {tile_after(at.tile, Width), 0};
  }

  // A row past the last one repeats that, and the depth is padded with zeros.
  NDG_INLINE void start_reading(Eight<T>& to, int row, int piece) const {
    const bool is_inside = kRowPieces * kLaneDepth == Depth || piece * kLaneDepth < Depth;
    const T* from = x + min(first_row() + row, int(rows) - 1) * x_step + (is_inside ? piece * kLaneDepth : 0);
    UNROLLED for (int i = 0; i < kLaneDepth; i += 16 / sizeof(T)) start_copy(to.lane + i, from + i, is_inside);
  }

  NDG_INLINE void fetch_weights(Shared& shared, int slot, const Cursor& at) const {
    UNROLLED for (int i = 0; i < Width; ++i) {
      if (const Cursor own{tile_after(at.tile, i), at.turn}; has_unit(own))
        tiles.start_loading(shared.rings[own_warp()][slot][i], own.tile, own.unit());
    }
  }

  NDG_INLINE void fetch_rows(Shared& shared, int slot, const Cursor& at) const {
    if (IsNormed || !has_unit(at)) return;
    UNROLLED for (int first = 0; first < Rows * kUnitPieces; first += kWarp) {
      const int row = (first + own_lane()) / kUnitPieces, piece = own_lane() % kUnitPieces;
      if (Rows * kUnitPieces >= kWarp || row < Rows)
        start_reading(shared.streamed.at(slot, row, piece), row, at.unit() * kUnitPieces + piece);
    }
  }

  NDG_INLINE void load_gains(Gains& gains) const {
    UNROLLED for (int i = 0; i < kPiecesOfThread; ++i) {
      const int first = min((i * kBlock + int(threadIdx.x)) * kLaneDepth, Depth - kLaneDepth);
      gains[i] = *reinterpret_cast<const Eight<F32>*>(gain + first);
    }
  }

  // Calls visit(i, piece) for this thread's pieces of a row, which are those of its gains.
  template <typename Visit>
  static NDG_INLINE void each_own_piece(const Visit& visit) {
    UNROLLED for (int i = 0; i < kPiecesOfThread; ++i) {
      if (const int piece = i * kBlock + threadIdx.x; kRowPieces % kBlock == 0 || piece < kRowPieces) visit(i, piece);
    }
  }

  // Gives each lane one over the root mean square of one row.
  NDG_INLINE F32 find_factors(Shared& shared) const {
    _Pragma("unroll 4") for (int row = 0; row < Rows; ++row) {
      F32 squares = 0;
      each_own_piece([&](int, int piece) { squares = plus_squares(squares, shared.staged.at(row, piece)); });
      squares = sum_across_lanes<1, kWarp>(squares);
      if (own_lane() == 0) shared.totals[0][own_warp()][0][row] = squares;
    }
    __syncthreads();
    F32 squares = 0;
    UNROLLED for (int warp = 0; warp < kWarps; ++warp) squares += shared.totals[0][warp][0][own_lane() % Rows];
    return 1 / sqrtf(squares / Depth + epsilon.value);
  }

  NDG_INLINE void stage_normed(Shared& shared, const Gains& gains) const {
    // The blocks begin at different rows, so that they do not all ask the same part of the L2 cache at once.
    _Pragma("unroll 4") for (int turn = 0; turn < Rows; ++turn) {
      const int row = (turn + blockIdx.x) % Rows;
      each_own_piece([&](int, int piece) { start_reading(shared.staged.at(row, piece), row, piece); });
    }
    commit_copies();
    wait_for_copies<0>();
    const F32 factors = find_factors(shared);
    _Pragma("unroll 4") for (int row = 0; row < Rows; ++row) {
      const F32 factor = __shfl_sync(kWholeWarp, factors, row);
      each_own_piece([&](int i, int piece) {
        if (piece * kLaneDepth >= Depth) return;
        shared.staged.at(row, piece) = normed(shared.staged.at(row, piece), factor, gains[i]);
      });
    }
    __syncthreads();
  }

  static NDG_INLINE Eight<T> own_inputs(Shared& shared, int slot, int unit, int index, int chunk) {
    const int row = kUsesTensorCores ? (index * 8 + own_lane() / 4) % Rows : index;
    const int piece = chunk * 4 + own_lane() % 4;
    return IsNormed ? shared.staged.at(row, unit * kUnitPieces + piece) : shared.streamed.at(slot, row, piece);
  }

  static NDG_INLINE void multiply(Totals& totals, int index, const Eight<T> (&weights)[2], const Eight<T>& inputs) {
    if constexpr (kUsesTensorCores) {
      const auto low = from_bits<Pack<U32, 4>>(weights[0]), high = from_bits<Pack<U32, 4>>(weights[1]);
      const auto right = from_bits<Pack<U32, 4>>(inputs);
      F32 sums[4];
      UNROLLED for (int i = 0; i < 4; ++i) sums[i] = totals[2 * index + i % 2][i / 2];
      UNROLLED for (int i = 0; i < 4; i += 2) {
        multiply_add<T>(sums, {low.lane[i], high.lane[i], low.lane[i + 1], high.lane[i + 1]}, right.lane[i],
                        right.lane[i + 1]);
      }
      UNROLLED for (int i = 0; i < 4; ++i) totals[2 * index + i % 2][i / 2] = sums[i];
    } else {
      UNROLLED for (int i = 0; i < kLaneDepth; ++i) {
        UNROLLED for (int half = 0; half < 2; ++half) totals[index][half] =
            fmaf(weights[half].lane[i], inputs.lane[i], totals[index][half]);
      }
    }
  }

  // A group's codes are summed as they are, and its scale is applied to the sum.
  static NDG_INLINE void accumulate(Totals& totals, const typename Tiles::Unit& loaded, Shared& shared, int slot,
                                    int unit) {
    constexpr int kChunksInGroup = Tiles::kGroupDepth / kChunkDepth;
    UNROLLED for (int group = 0; group < Tiles::kUnitDepth / Tiles::kGroupDepth; ++group) {
      Totals of_group = {};
      UNROLLED for (int chunk = group * kChunksInGroup; chunk < (group + 1) * kChunksInGroup; ++chunk) {
        const Eight<T> weights[2] = {loaded.template weights<T>(chunk, 0), loaded.template weights<T>(chunk, 1)};
        UNROLLED for (int i = 0; i < kRowsRead; ++i)
            multiply(Tiles::kHasScales ? of_group : totals, i, weights, own_inputs(shared, slot, unit, i, chunk));
      }
      if constexpr (Tiles::kHasScales) {
        UNROLLED for (int i = 0; i < kRowsSummed; ++i) {
          UNROLLED for (int half = 0; half < 2; ++half) totals[i][half] =
              fmaf(of_group[i][half], loaded.scale(group, half), totals[i][half]);
        }
      }
    }
  }

  // Nothing is stored in between, so the compiler reads each of the inputs once for all the tiles.
  NDG_INLINE void accumulate_stage(Totals (&totals)[Width], Shared& shared, int slot, int unit) const {
    UNROLLED for (int i = 0; i < Width; ++i)
        accumulate(totals[i], tiles.unit_at(shared.rings[own_warp()][slot][i]), shared, slot, unit);
  }

  static NDG_INLINE void share(TotalsOfWarps& all, const Totals& totals) {
    UNROLLED for (int i = 0; i < kRowsSummed; ++i) {
      const int row = kUsesTensorCores ? i / 2 * 8 + own_lane() % 4 * 2 + i % 2 : i;
      UNROLLED for (int half = 0; half < 2; ++half) {
        const F32 total = kUsesTensorCores ? totals[i][half] : sum_across_lanes<1, 4>(totals[i][half]);
        if (kUsesTensorCores ? row < Rows : own_lane() % 4 == 0)
          all[own_warp()][row][half * 8 + own_lane() / 4] = total;
      }
    }
  }

  // A thread finishes one element of a tile's result. It loads what it will add before the tile's product is begun.
  struct Element {
    I64 offset;  // It is negative if the thread stores nothing.
    T bias, residual;
  };

  NDG_INLINE Element own_element(int tile) const {
    const int row = threadIdx.x / kTileColumns, place = threadIdx.x % kTileColumns;
    Element element{-1, {}, {}};
    if (row >= Rows || first_row() + row >= rows) return element;
    const int column = tiles.tiling.column_at(tile, place);
    if (column < 0) return element;
    if (bias != nullptr) element.bias = bias[column];
    if (IsGated && place >= 8) return element;
    element.offset = (first_row() + row) * (IsGated ? tiles.tiling.in_half() : tiles.tiling.columns) + column;
    if (residual != nullptr) element.residual = residual[element.offset];
    return element;
  }

  NDG_INLINE void finish(const TotalsOfWarps& all, const Element& element) const {
    if (own_warp() * kWarp >= Rows * kTileColumns) return;
    F32 total = 0;
    UNROLLED for (int warp = 0; warp < kWarps; ++warp) total +=
        all[warp][threadIdx.x / kTileColumns % Rows][threadIdx.x % kTileColumns];
    total += widen(element.bias);
    const F32 factor = IsGated ? __shfl_down_sync(kWholeWarp, total, 8) : 1;
    if (element.offset >= 0)
      result[element.offset] = narrow<T>(activated<Kind>(total) * factor + widen(element.residual));
  }

  __device__ void run() const {
    static_assert(Rows * kTileColumns <= kBlock);
    extern __shared__ __align__(128) U8 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    let_next_kernel_start();
    Gains gains;
    if (IsNormed) load_gains(gains);
    Cursor next{first_tile(), 0};
    _Pragma("unroll 1") for (int slot = 0; slot < Stages; ++slot, advance(next)) fetch_weights(shared, slot, next);
    wait_for_earlier_kernels();
    if constexpr (IsNormed) {
      stage_normed(shared, gains);
    } else {
      Cursor at{first_tile(), 0};
      _Pragma("unroll 1") for (int slot = 0; slot < Stages; ++slot, advance(at)) {
        fetch_rows(shared, slot, at);
        commit_copies();
      }
    }

    int slot = 0;
    for (int tile = first_tile(); tile < tiles.tiling.tiles(); tile = tile_after(tile, Width)) {
      Element elements[Width];
      UNROLLED for (int i = 0; i < Width; ++i) elements[i] = own_element(tile_after(tile, i));
      Totals totals[Width] = {};
      _Pragma("unroll 1") for (Cursor at{tile, 0}; at.turn < kTurns; ++at.turn) {
        wait_for_copies<Stages - 1>();
        __syncwarp();
        if (kUnits % kWarps == 0 || at.unit() < kUnits) accumulate_stage(totals, shared, slot, at.unit());
        __syncwarp();
        fetch_weights(shared, slot, next);
        fetch_rows(shared, slot, next);
        commit_copies();
        advance(next);
        slot = slot + 1 == Stages ? 0 : slot + 1;
      }
      if (tile != first_tile()) __syncthreads();
      UNROLLED for (int i = 0; i < Width; ++i) share(shared.totals[i], totals[i]);
      __syncthreads();
      UNROLLED for (int i = 0; i < Width; ++i) finish(shared.totals[i], elements[i]);
    }
  }
};

// A projection's blocks each norm all its rows. Where that would take too long, this kernel does it once beforehand,
// with a block for each row.
template <typename T, int Depth>
struct NormRows {
  static constexpr int kPieces = Depth / kLaneDepth;
  static constexpr int kTurns = (kPieces + kBlock - 1) / kBlock;

  const T* x;
  const Eight<F32>* gain;
  Eight<T>* result;
  I64 x_step;
  FloatField epsilon;

  static NDG_INLINE int own_piece(int turn) { return turn * kBlock + threadIdx.x; }

  __device__ void run() const {
    __shared__ F32 of_warps[kBlock / kWarp];
    let_next_kernel_start();
    // The gains are loaded first, since they would later wait behind the next kernel's weights.
    Eight<F32> gains[kTurns];
    UNROLLED for (int turn = 0; turn < kTurns; ++turn) gains[turn] = gain[min(own_piece(turn), kPieces - 1)];
    wait_for_earlier_kernels();
    const auto* row = reinterpret_cast<const Eight<T>*>(x + blockIdx.x * x_step);
    Eight<T> pieces[kTurns] = {};
    F32 squares = 0;
    UNROLLED for (int turn = 0; turn < kTurns; ++turn) {
      if (own_piece(turn) < kPieces) pieces[turn] = row[own_piece(turn)];
      squares = plus_squares(squares, pieces[turn]);
    }
    squares = sum_across_lanes<1, kWarp>(squares);
    if (own_lane() == 0) of_warps[own_warp()] = squares;
    __syncthreads();
    squares = 0;
    UNROLLED for (const F32 part : of_warps) squares += part;
    const F32 factor = 1 / sqrtf(squares / Depth + epsilon.value);
    UNROLLED for (int turn = 0; turn < kTurns; ++turn) {
      if (own_piece(turn) < kPieces)
        result[blockIdx.x * kPieces + own_piece(turn)] = normed(pieces[turn], factor, gains[turn]);
    }
  }
};
