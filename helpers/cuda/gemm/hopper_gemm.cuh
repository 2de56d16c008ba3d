// A persistent, warp-specialised GEMM for Hopper. One thread has TMA fill a ring of stages in shared memory. Two
// warpgroups take turns at the tensor cores, each with a tile of its own, so one's epilogue hides behind the other's
// products. The blocks of a cluster have tiles one above the other, and each fetches a share of the weights for all.
//
// wgmma leaves a thread pairs of columns, 8 apart. The weights' tensor map shuffles each 32 columns so that four such
// pairs are neighbours in the result, which is then stored straight from the registers, in whole sectors.

// These two say where the rows of the left factor are. A cursor goes along their depth, a stage at a time.
template <typename T>
struct MatrixRows {
  using Element = T;

  struct Cursor {
    NDG_INLINE void copy_next(U32 to, const TensorMap& map, Barrier landed) {
      start_box_copy(to, map, landed, depth, row, matrix);
      depth += kSwizzledRow / sizeof(T);
    }

    int matrix;
    int row;
    int depth = 0;
  };

  NDG_INLINE Cursor cursor_at(int matrix, int row) const { return {matrix, row}; }
};

// Each row is a window of an image, which makes the GEMM a convolution. A tap's channels fill a whole number of stages.
template <typename T>
struct WindowRows {
  using Element = T;

  struct Axis {
    I64 windows;
    I64 stride;
    I64 padding;
    I64 dilation;
    I64 span;

    NDG_INLINE int corner(U32 index) const { return int(index % U32(windows) * stride - padding); }
  };

  struct Cursor {
    NDG_INLINE void copy_next(U32 to, const TensorMap& map, Barrier landed) {
      start_taps_copy(to, map, landed, channel, x, y, example, right, down);
      if ((channel += kSwizzledRow / sizeof(T)) < int(of.channels)) return;
      channel = 0;
      if ((right += of.horizontal.dilation) < int(of.horizontal.span)) return;
      right = 0;
      down += of.vertical.dilation;
    }

    const WindowRows& of;
    int x;
    int y;
    int example;
    int channel = 0;
    int right = 0;
    int down = 0;
  };

  NDG_INLINE Cursor cursor_at(int /*matrix*/, U32 row) const {
    const U32 line = row / U32(horizontal.windows);
    return {*this, horizontal.corner(row), vertical.corner(line), int(line / U32(vertical.windows))};
  }

  I64 channels;
  Axis vertical;
  Axis horizontal;
};

template <typename Left, typename B, typename Result, int Slabs, int Columns, int Stages, int Cluster,
          typename... Steps>
struct HopperGemm {
  static constexpr int kBlocksOnSm = 1;
  static constexpr int kRows = Slabs * kWgmmaRows;
  static constexpr int kChunks = Columns / kChunk;
  static constexpr bool kIsGated = (Steps::kIsGate || ...);
  static constexpr int kResultColumns = kIsGated ? Columns / 2 : Columns;
  static constexpr int kRowsBytes = kRows * kSwizzledRow;
  static constexpr int kStageBytes = kRowsBytes + Columns * kSwizzledRow;
  static constexpr int kRoom = Columns > 64 ? 4 * Columns : 256;
  static constexpr int kWarpRoom = (0 + ... + (Steps::kStages ? kRoom : 0));
  // The tiles go down a band of rows before they go across, so that those under way share what the L2 cache holds.
  static constexpr int kBand = 16 / Cluster;

  using Epilogue = Chain<kRoom, Steps...>;

  TensorMap a;
  TensorMap b;
  Result* result;
  I64 result_stride;
  I64 batch;
  I64 rows;
  I64 columns;  // These are the result's, so gated weights have twice as many.
  I64 depth_blocks;
  StepFields fields[sizeof...(Steps) + 1];
  Left left_rows;

  struct Tile {
    static constexpr int kColumns = Columns;

    // The chunks of a gated tile are of the gate and of what it multiplies, by turns.
    NDG_INLINE int weights_column(int chunk) const {
      return kIsGated ? column + chunk / 2 * kChunk + chunk % 2 * place.columns : column + chunk * kChunk;
    }
    NDG_INLINE int weights_columns() const { return kIsGated ? 2 * place.columns : place.columns; }

    int matrix;
    int row;
    int column;
    Place<2 * Slabs> place;
  };

  // A Ring is one party's position among the stages.
  struct Ring {
    NDG_INLINE U32 rows() const { return memory + stage * kStageBytes; }
    NDG_INLINE U32 weights() const { return rows() + kRowsBytes; }
    NDG_INLINE Barrier full() const { return {memory + Stages * kStageBytes + 16 * stage}; }
    NDG_INLINE Barrier empty() const { return {full().address + 8}; }

    NDG_INLINE void advance() {
      if (++stage < Stages) return;
      stage = 0;
      parity ^= 1;
    }

    NDG_INLINE void skip(U32 stages) {
      parity ^= (stage + stages) / Stages % 2;
      stage = (stage + stages) % Stages;
    }

    U32 memory;
    U32 stage = 0;
    U32 parity = 0;
  };

  NDG_INLINE U32 tiles_down() const { return (U32(rows) + kRows * Cluster - 1) / (kRows * Cluster); }
  NDG_INLINE U32 tiles_across() const { return (U32(columns) + kResultColumns - 1) / kResultColumns; }
  NDG_INLINE U32 tiles() const { return U32(batch) * tiles_down() * tiles_across(); }

  NDG_INLINE Tile tile_at(U32 index) const {
    const U32 band = index / (kBand * tiles_across());
    const U32 in_band = index % (kBand * tiles_across());
    const U32 height = min(U32(kBand), U32(batch) * tiles_down() - band * kBand);
    const U32 down = band * kBand + in_band % height;
    Tile tile;
    tile.matrix = down / tiles_down();
    tile.row = (down % tiles_down() * Cluster + blockIdx.x % Cluster) * kRows;
    tile.column = in_band / height * kResultColumns;
    const int row = tile.row + own_warp() % 4 * 16 + own_lane() / 4;
    tile.place = {tile.matrix * rows + row, int(rows) - row, tile.column + own_lane() % 4 * kRun, int(columns)};
    return tile;
  }

  NDG_INLINE void fetch(Ring ring) const {
    for (U32 index = blockIdx.x / Cluster; index < tiles(); index += gridDim.x / Cluster) {
      const Tile tile = tile_at(index);
      auto cursor = left_rows.cursor_at(tile.matrix, tile.row);
      _Pragma("unroll 1") for (int block = 0; block < int(depth_blocks); ++block, ring.advance()) {
        const int depth = block * (kSwizzledRow / sizeof(B));
        ring.empty().wait(ring.parity ^ 1);
        ring.full().arrive_and_expect(kStageBytes);
        cursor.copy_next(ring.rows(), a, ring.full());
        UNROLLED for (int first = 0; first < kChunks; first += Cluster) {
          const int chunk = first + blockIdx.x % Cluster;
          if (chunk >= kChunks) break;
          start_shared_box_copy<Cluster>(ring.weights() + chunk * kChunk * kSwizzledRow, b, ring.full(), depth,
                                         tile.weights_column(chunk) / kRun, tile.matrix);
        }
      }
    }
  }

  static NDG_INLINE void release(Barrier stage) {
    if (own_lane() < Cluster) stage.arrive_in(own_lane());
  }

  // It returns with the last products still under way, and the barrier of the stage that they read.
  NDG_INLINE Barrier start_products(U32 (&totals)[Slabs][Columns / 2], Ring& ring) const {
    Barrier in_use{};
    _Pragma("unroll 1") for (int block = 0; block < int(depth_blocks); ++block, ring.advance()) {
      ring.full().wait(ring.parity);
      const U64 left = matrix_at(ring.rows());
      const U64 right = matrix_at(ring.weights());
      begin_products();
      UNROLLED for (int byte = 0; byte < kSwizzledRow; byte += kWgmmaBytes) {
        UNROLLED for (int slab = 0; slab < Slabs; ++slab) {
          start_product<typename Left::Element, B, Columns>(totals[slab],
                                                            left + (slab * kWgmmaRows * kSwizzledRow + byte) / 16,
                                                            right + byte / 16, block > 0 || byte > 0);
        }
      }
      commit_products();
      wait_for_products<1>();
      if (block > 0) release(in_use);
      in_use = ring.empty();
    }
    return in_use;
  }

  NDG_INLINE void finish(const U32 (&totals)[Slabs][Columns / 2], Epilogue& steps, Place<2 * Slabs> at,
                         const char* room) const {
    constexpr int Rows = 2 * Slabs;
    Result* to[Rows];
    UNROLLED for (int i = 0; i < Rows; ++i) to[i] = result + (at.row + at.rows_below(i)) * result_stride + at.column;
    UNROLLED for (int chunk = 0; chunk < kChunks; ++chunk) {
      at.chunk = chunk;
      F32 x[Rows][kRun];
      EACH_ELEMENT x[i][j] = from_bits<F32>(totals[i / 2][chunk * 16 + j / 2 * 4 + i % 2 * 2 + j % 2]);
      if (!steps.apply(x, fields, at, room)) continue;
      UNROLLED for (int i = 0; i < Rows; ++i)
          store_run(to[i] + (kIsGated ? chunk / 2 : chunk) * kChunk, x[i], at.has(i));
      at.column += kChunk;
    }
  }

  NDG_INLINE void multiply(Ring ring, int group, char* room) const {
    const U32 step = gridDim.x / Cluster;
    if (group == 1) ring.skip(depth_blocks);
    for (U32 index = blockIdx.x / Cluster + group * step; index < tiles(); index += 2 * step) {
      const Tile tile = tile_at(index);
      Epilogue steps;
      steps.begin(fields, tile, room);
      commit_copies();
      U32 totals[Slabs][Columns / 2];
      if (index >= step) wait_for_turn(1 + group);
      const Barrier in_use = start_products(totals, ring);
      if (index + step < tiles()) give_turn(2 - group);
      ring.skip(depth_blocks);
      wait_for_products<0>();
      UNROLLED for (auto& slab : totals) hold_back_readers(slab);
      release(in_use);
      wait_for_copies<0>();
      __syncwarp();
      finish(totals, steps, tile.place, room);
      __syncwarp();
    }
  }

  __device__ void run() const {
    extern __shared__ __align__(1024) char memory[];
    const Ring ring{shared_address(memory)};
    if (threadIdx.x == 0) {
      UNROLLED for (U32 stage = 0; stage < Stages; ++stage) {
        Ring{ring.memory, stage}.full().initialize(1);
        Ring{ring.memory, stage}.empty().initialize(kWarpgroup / kWarp * Cluster);
      }
      publish_barriers();
    } else if (threadIdx.x == 2 * kWarpgroup) {
      prefetch_map(a);
      prefetch_map(b);
    }
    __syncthreads();
    if constexpr (Cluster > 1) meet_cluster();
    let_next_kernel_start();
    wait_for_earlier_kernels();
    const int warp = __shfl_sync(kWholeWarp, own_warp(), 0);  // The compiler then knows that the lanes agree.
    if (warp / 4 == 2) {
      give_up_registers<40>();
      if (warp % 4 == 0 && is_elected()) fetch(ring);
      __syncwarp();
    } else {
      take_registers<232>();
      multiply(ring, warp / 4, memory + Stages * (kStageBytes + 16) + warp * kWarpRoom);
    }
    // A block must outlive the others' arrivals at its barriers.
    if constexpr (Cluster > 1) meet_cluster();
  }
};
