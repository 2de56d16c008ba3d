// A GEMM of half types for a shallow depth, as many 1 x 1 convolutions have, which memory bounds. Nothing is staged. A
// warp keeps 32 columns of the weights in registers, and goes down the rows, loading each 32 while it works on the
// last.
//
// A sum may go in any order, so a lane loads 8 neighbours along the depth of both factors where mma.sync expects four
// pairs. The weights' columns are dealt out so that its results are 8 neighbours too.

template <typename T, int Blocks, typename Function, bool IsGated, bool HasResidual>
struct DirectGemm {
  static constexpr int kBlocksOnSm = Blocks == 1 ? 4 : 3;
  static constexpr int kSide = 32;  // A warp's tile has so many rows and columns, and a block is as deep.
  static constexpr int kRun = 8;
  static constexpr int kLines = 4;  // A lane loads so many rows of a tile, which are 8 apart, and as many columns.
  using Run = Pack<U32, kRun / 2>;
  using Fragments = Run[kLines][Blocks];

  const T* a;
  const T* b;
  T* result;
  const T* bias;
  const T* residual;
  const T* gate;
  I64 a_stride;
  I64 b_stride;
  I64 result_stride;
  I64 rows;
  I64 columns;
  I64 depth;
  I64 rows_of_gate;
  FloatField low;
  FloatField high;

  static NDG_INLINE Run run_at(const T* address) { return *reinterpret_cast<const Run*>(address); }

  static NDG_INLINE void add_run(F32 (&x)[kRun], Run terms) {
    UNROLLED for (int j = 0; j < kRun; ++j) x[j] += widen(from_bits<Pack<T, kRun>>(terms).lane[j]);
  }

  // Rows past the end repeat the last one, and are not stored.
  NDG_INLINE U32 row_of(int top, int line) const { return min(top + own_lane() / 4 + 8 * line, int(rows) - 1); }

  // start_of(line) gives a row's or a column's first element.
  template <typename StartOf>
  NDG_INLINE void load(Fragments& to, StartOf start_of) const {
    UNROLLED for (int line = 0; line < kLines; ++line) UNROLLED for (int block = 0; block < Blocks; ++block) {
      const int k = block * kSide + own_lane() % 4 * kRun;
      to[line][block] = k < int(depth) ? run_at(start_of(line) + k) : Run{};
    }
  }

  NDG_INLINE void apply_gate(Fragments& x, int top) const {
    Fragments factors;
    load(factors, [&](int line) { return gate + row_of(top, line) / U32(rows_of_gate) * depth; });
    UNROLLED for (int line = 0; line < kLines; ++line) UNROLLED for (int block = 0; block < Blocks; ++block) {
      Run& run = x[line][block];
      UNROLLED for (int j = 0; j < 4; ++j) run.lane[j] = multiply_pairs<T>(run.lane[j], factors[line][block].lane[j]);
    }
  }

  static NDG_INLINE void multiply(F32 (&totals)[kLines / 2][4][4], const Fragments& x, const Fragments& weights) {
    UNROLLED for (int block = 0; block < Blocks; ++block) UNROLLED for (int j = 0; j < 4; j += 2) {
      UNROLLED for (int line = 0; line < kLines; line += 2) {
        const Run& upper = x[line][block];
        const Run& lower = x[line + 1][block];
        const U32 fragment[] = {upper.lane[j], lower.lane[j], upper.lane[j + 1], lower.lane[j + 1]};
        UNROLLED for (int pair = 0; pair < 4; ++pair) {
          const Run& y = weights[pair][block];
          multiply_add<T>(totals[line / 2][pair], fragment, y.lane[j], y.lane[j + 1]);
        }
      }
    }
  }

  __device__ void run() const {
    const U32 across = (U32(columns) + kSide - 1) / kSide;
    const U32 warp = blockIdx.x * (blockDim.x / kWarp) + own_warp();
    const int step = gridDim.x * (blockDim.x / kWarp) / across * kSide;
    const int left = warp % across * kSide;
    int top = warp / across * kSide;
    wait_for_earlier_kernels();
    if (top >= min(step, int(rows))) return;

    // Columns past the end repeat the last run.
    const auto run_of = [&](int number) { return min(left + number * kRun, int(columns) - kRun); };
    const int column = run_of(own_lane() % 4);
    const bool has_column = column == left + own_lane() % 4 * kRun;
    Fragments weights;
    Fragments x;
    const auto load_rows = [&](int first) { load(x, [&](int line) { return a + row_of(first, line) * a_stride; }); };
    load_rows(top);
    load(weights, [&](int pair) { return b + (run_of(own_lane() / 8) + 2 * pair + own_lane() / 4 % 2) * b_stride; });
    const Run biases = bias != nullptr ? run_at(bias + column) : Run{};

    _Pragma("unroll 1") for (; top < int(rows); top += step) {
      Run residuals[kLines];
      UNROLLED for (int line = 0; line < (HasResidual ? kLines : 0); ++line) residuals[line] =
          run_at(residual + row_of(top, line) * columns + column);
      if constexpr (IsGated) apply_gate(x, top);
      F32 totals[kLines / 2][4][4] = {};
      multiply(totals, x, weights);
      if (top + step < int(rows)) load_rows(top + step);
      UNROLLED for (int line = 0; line < kLines; ++line) {
        F32 y[kRun];
        UNROLLED for (int j = 0; j < kRun; ++j) y[j] = totals[line / 2][j / 2][line % 2 * 2 + j % 2];
        add_run(y, biases);
        if constexpr (HasResidual) add_run(y, residuals[line]);
        const auto activated = [&](int j) { return Function::of(y[j], low.value, high.value); };
        Run run;
        UNROLLED for (int j = 0; j < kRun; j += 2) run.lane[j / 2] = pair_of<T>(activated(j), activated(j + 1));
        const int row = top + own_lane() / 4 + 8 * line;
        store_if(has_column && row < int(rows), result + row * result_stride + column, run);
      }
    }
  }
};
