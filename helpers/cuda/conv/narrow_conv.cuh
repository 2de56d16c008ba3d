// A convolution of few filters in each group, in NHWC, as an implicit GEMM on the tensor cores. Such a GEMM is bound by
// reading its rows, so a block keeps its patch of the image in shared memory, where all the taps find it.
//
// A vector is 8 channels. A block goes through its group's channels `Vectors` at a time, for 8 x `FilterTiles` filters.
// Each of its warps has 16 x `PixelTiles` outputs.

// Divides a number of up to 16 bits by one that the host knows.
struct Divisor {
  I64 value, multiplier;

  // Returns the remainder, and leaves the quotient.
  NDG_INLINE int take_from(int& number) const {
    const int quotient = U64(U32(number)) * U32(multiplier) >> 31, remainder = number - quotient * int(value);
    number = quotient;
    return remainder;
  }
};

struct PatchAxis {
  I64 inputs, outputs, stride, dilation, padding, tiles;
  Divisor tile, patch;
};

template <typename T, int Height, int Width, int Vectors, int FilterTiles, int PixelTiles, typename Function,
          bool HasResidual>
struct NarrowConv {
  static constexpr int kThreads = 128, kFilters = 8 * FilterTiles, kDepth = Height * Width * Vectors;
  // With odd counts of vectors from row to row, ldmatrix meets no bank conflicts.
  static constexpr int kPixelPitch = Vectors | 1, kFilterPitch = kDepth | 1;
  using Totals = F32[PixelTiles][FilterTiles][4];

  I64 batch, examples_in_tile, filters, group_filters, group_vectors;
  PatchAxis down, across;
  const uint4* input;
  I64 input_pixel_vectors;
  const uint4* weights;  // This is [filters, taps, a group's vectors].
  const T* bias;
  const T* residual;
  FloatField low, high;
  T* output;
  I64 output_pixel_step;

  struct Pixel {
    int example, y, x;
  };

  NDG_INLINE Pixel pixel_in_tile(int index) const {
    const int x = across.tile.take_from(index), y = down.tile.take_from(index);
    return {index, y, x};
  }

  NDG_INLINE void fetch_patch(uint4* patch, const Pixel& corner, int first_vector) const {
    const int top = corner.y * int(down.stride) - int(down.padding);
    const int left = corner.x * int(across.stride) - int(across.padding);
    const int count = int(examples_in_tile * down.patch.value * across.patch.value) * Vectors;
    for (int i = threadIdx.x; i < count; i += kThreads) {
      int rest = i / Vectors;
      uint4* to = patch + rest * kPixelPitch + i % Vectors;
      const int x = left + across.patch.take_from(rest), y = top + down.patch.take_from(rest);
      const int example = corner.example + rest;
      const bool exists = example < int(batch) && U32(y) < U32(down.inputs) && U32(x) < U32(across.inputs);
      const I64 pixel = exists ? (example * int(down.inputs) + y) * int(across.inputs) + x : 0;
      start_copy(to, input + pixel * input_pixel_vectors + (first_vector + i % Vectors), exists);
    }
  }

  // The filters are dealt to the fragments' columns so that a lane ends up with neighbouring ones.
  NDG_INLINE void fetch_filters(uint4* to, int first_filter, int first_vector) const {
    for (int i = threadIdx.x; i < kFilters * kDepth; i += kThreads) {
      const int row = i / kDepth, tap = i % kDepth / Vectors;
      const int filter = first_filter + row % 8 / 2 * 2 * FilterTiles + row / 8 * 2 + row % 2;
      start_copy(to + row * kFilterPitch + i % kDepth,
                 weights + (filter * Height * Width + tap) * int(group_vectors) + first_vector + i % Vectors, true);
    }
  }

  // A step takes two vectors of the depth, and the last may have one.
  NDG_INLINE void multiply(Totals& totals, const uint4* const (&windows)[PixelTiles], const uint4* factors) const {
    const int row_pitch = int(down.dilation * across.patch.value) * kPixelPitch;
    const int column_pitch = int(across.dilation) * kPixelPitch;
    const auto offset_of = [&](int vector) {
      return vector / Vectors / Width * row_pitch + vector / Vectors % Width * column_pitch + vector % Vectors;
    };
    UNROLLED for (int first = 0; first < kDepth; first += 2) {
      const bool has_second = first + 1 < kDepth;
      U32 b[(FilterTiles + 1) / 2][4];
      UNROLLED for (int tile = 0; tile < FilterTiles; tile += 2) {
        const int row = (tile + (tile + 1 < FilterTiles ? own_lane() / 16 : 0)) * 8 + own_lane() % 8;
        load_squares<false>(b[tile / 2], factors + row * kFilterPitch + first + (has_second ? own_lane() / 8 % 2 : 0));
      }
      const int offset = has_second && own_lane() >= 16 ? offset_of(first + 1) : offset_of(first);
      UNROLLED for (int pixels = 0; pixels < PixelTiles; ++pixels) {
        U32 a[4];
        load_squares<false>(a, windows[pixels] + offset);
        if (!has_second) a[2] = a[3] = 0;
        UNROLLED for (int tile = 0; tile < FilterTiles; ++tile) {
          const U32* pair = b[tile / 2] + tile % 2 * 2;
          multiply_add<T>(totals[pixels][tile], a, pair[0], has_second ? pair[1] : 0);
        }
      }
    }
  }

  NDG_INLINE void store(const Totals& totals, const Pixel& corner, int first_filter) const {
    constexpr int kRun = 2 * FilterTiles;
    using Run = Pack<U32, FilterTiles>;
    const int filter = first_filter + own_lane() % 4 * kRun;
    F32 shift[kRun] = {};
    if (bias != nullptr) UNROLLED for (int j = 0; j < kRun; ++j) shift[j] = widen(bias[filter + j]);
    UNROLLED for (int i = 0; i < 2 * PixelTiles; ++i) {
      const Pixel own = pixel_in_tile((own_warp() * 2 * PixelTiles + i) * 8 + own_lane() / 4);
      const int example = corner.example + own.example, y = corner.y + own.y, x = corner.x + own.x;
      if (own.example >= examples_in_tile || example >= batch || y >= down.outputs || x >= across.outputs) continue;
      const I64 pixel = (example * int(down.outputs) + y) * int(across.outputs) + x;
      Pack<T, kRun> terms;
      if constexpr (HasResidual) terms = *reinterpret_cast<const Pack<T, kRun>*>(residual + pixel * filters + filter);
      F32 results[kRun];
      UNROLLED for (int j = 0; j < kRun; ++j) {
        F32 total = totals[i / 2][j / 2][i % 2 * 2 + j % 2] + shift[j];
        if constexpr (HasResidual) total += widen(terms.lane[j]);
        results[j] = Function::of(total, low.value, high.value);
      }
      *reinterpret_cast<Run*>(output + pixel * output_pixel_step + filter) = from_bits<Run>(narrow_lanes<T>(results));
    }
  }

  __device__ void run() const {
    extern __shared__ uint4 factors[];
    uint4* patch = factors + kFilters * kFilterPitch;
    take_turn();
    U32 rest = blockIdx.x;
    const auto take = [&](U32 count) {
      const U32 part = rest % count;
      rest /= count;
      return int(part);
    };
    const int first_filter = take(U32(filters) / kFilters) * kFilters;
    const int left = take(across.tiles) * int(across.tile.value), top = take(down.tiles) * int(down.tile.value);
    const Pixel corner = {int(rest * examples_in_tile), top, left};

    const uint4* windows[PixelTiles];
    UNROLLED for (int tile = 0; tile < PixelTiles; ++tile) {
      const Pixel own = pixel_in_tile((own_warp() * PixelTiles + tile) * 16 + own_lane() % 16);
      const int row = own.example * int(down.patch.value) + own.y * int(down.stride);
      const int start = row * int(across.patch.value) + own.x * int(across.stride);
      windows[tile] = patch + (own.example < examples_in_tile ? start : 0) * kPixelPitch;
    }
    Totals totals = {};
    const int group_start = U32(first_filter) / U32(group_filters) * int(group_vectors);
    NOT_UNROLLED for (int vector = 0; vector < group_vectors; vector += Vectors) {
      if (vector > 0) __syncthreads();
      fetch_patch(patch, corner, group_start + vector);
      fetch_filters(factors, first_filter, vector);
      commit_copies();
      wait_for_copies<0>();
      __syncthreads();
      multiply(totals, windows, factors);
    }
    store(totals, corner, first_filter);
  }
};
