// The convolution at the start of a network, whose image has at most four channels, on the tensor cores. A block reads
// its patch of the image as the user gave it, into shared memory as NHWC of four channels. Four pixels of a filter's
// row are then one step of an implicit GEMM.

template <typename T, typename Input, int Channels, int Height, int Width, int StrideDown, int StrideAcross,
          typename Function>
struct Stem {
  static constexpr int kThreads = 128, kSide = 16, kRowsOfWarp = kSide * kWarp / kThreads;
  static constexpr int kSteps = (Width + 3) / 4, kFiltersAtOnce = 32;
  static constexpr int kPatchHeight = (kSide - 1) * StrideDown + Height;
  static constexpr int kPatchWidth = (kSide - 1) * StrideAcross + 4 * kSteps;
  static constexpr int kBlocksOnSm = 3;
  using Pixel = Pack<U32, 2>;
  using Patch = Pixel[kPatchHeight][kPatchWidth];

  const Input* input;
  I64 height, width, example_step, channel_step, row_step, column_step, top_padding, left_padding;
  const Pack<U32, 4>* weights;  // For each tap, a pair of filters is one fragment.
  const T* bias;
  FloatField low, high;
  T* output;
  I64 filters, output_height, output_width, output_pixel_step;

  // A finite number stays finite, as in a loop that stores float16.
  static NDG_INLINE F32 in_range(F32 x) {
    constexpr F32 kMaxFloat16 = 65504;
    const bool saturates = kIsSame<T, F16> && fabsf(x) > kMaxFloat16 && fabsf(x) < -minus_infinity();
    return saturates ? copysignf(kMaxFloat16, x) : x;
  }

  NDG_INLINE void read_patch(Patch& patch, int example, int top, int left) const {
    constexpr int kPixels = kPatchHeight * kPatchWidth, kAtOnce = 6;
    for (int first = threadIdx.x; first < kPixels; first += kAtOnce * kThreads) {
      Input x[kAtOnce][4] = {};
      UNROLLED for (int i = 0; i < kAtOnce; ++i) {
        const int at = first + i * kThreads, y = top + at / kPatchWidth, column = left + at % kPatchWidth;
        const Input* pixel = input + example * example_step + y * row_step + column * column_step;
        const bool exists = at < kPixels && U32(y) < U32(height) && U32(column) < U32(width);
        UNROLLED for (int c = 0; c < Channels; ++c) x[i][c] = load_if(exists, pixel + c * channel_step);
      }
      UNROLLED for (int i = 0; i < kAtOnce; ++i) {
        const auto pair = [&](int c) { return pair_of<T>(in_range(widen(x[i][c])), in_range(widen(x[i][c + 1]))); };
        if (first + i * kThreads < kPixels) (&patch[0][0])[first + i * kThreads] = {pair(0), pair(2)};
      }
    }
  }

  // The filters are the left operand, dealt to its rows so that a lane ends up with four neighbouring ones.
  NDG_INLINE void multiply(F32 (&totals)[kRowsOfWarp][2][2][4], const Patch& patch, int filter) const {
    const Pixel* corner = &patch[own_warp() * kRowsOfWarp * StrideDown][own_lane() / 4 * StrideAcross + own_lane() % 4];
    UNROLLED for (int step = 0; step < kSteps; ++step) {
      const int tap = 4 * step + own_lane() % 4;
      UNROLLED for (int h = 0; h < Height; ++h) {
        const auto* own = weights + ((h * 4 * kSteps + tap) * int(filters) + filter) / 2;
        const Pack<U32, 4> factors[2] = {own[0], own[1]};
        UNROLLED for (int i = 0; i < 2 * kRowsOfWarp; ++i) {
          const int offset = (i / 2 * StrideDown + h) * kPatchWidth + i % 2 * 8 * StrideAcross + 4 * step;
          // A weight of zero would not keep out a NaN from beyond the window.
          const Pixel pixel = tap < Width ? corner[offset] : Pixel{};
          UNROLLED for (int part = 0; part < 2; ++part)
              multiply_add<T>(totals[i / 2][i % 2][part], factors[part].lane, pixel.lane[0], pixel.lane[1]);
        }
      }
    }
  }

  __device__ void run() const {
    __shared__ Patch patch;
    take_turn();
    const int across = (int(output_width) + kSide - 1) / kSide, down = (int(output_height) + kSide - 1) / kSide;
    const int left = blockIdx.x % across * kSide, top = blockIdx.x / across % down * kSide;
    const int example = blockIdx.x / across / down;
    read_patch(patch, example, top * StrideDown - int(top_padding), left * StrideAcross - int(left_padding));
    __syncthreads();

    NOT_UNROLLED for (int first = 0; first < filters; first += kFiltersAtOnce) {
      const int filter = first + own_lane() / 4 * 4;
      const bool has_filter = filter < filters;
      F32 totals[kRowsOfWarp][2][2][4] = {}, shift[4] = {};
      multiply(totals, patch, has_filter ? filter : 0);
      if (bias != nullptr && has_filter) UNROLLED for (int j = 0; j < 4; ++j) shift[j] = widen(bias[filter + j]);
      const int y = top + own_warp() * kRowsOfWarp, x = left + own_lane() % 4 * 2;
      T* corner = output + ((example * output_height + y) * output_width + x) * output_pixel_step + filter;
      UNROLLED for (int i = 0; i < 4 * kRowsOfWarp; ++i) {
        const int row = i / 4, half = i / 2 % 2, column = half * 8 + i % 2;
        F32 results[4];
        UNROLLED for (int j = 0; j < 4; ++j) results[j] =
            Function::of(totals[row][half][j / 2][j % 2 * 2 + i % 2] + shift[j], low.value, high.value);
        store_if(has_filter && y + row < int(output_height) && x + column < int(output_width),
                 reinterpret_cast<Pack<T, 4>*>(corner + (row * output_width + column) * output_pixel_step),
                 narrow_lanes<T>(results));
      }
    }
  }
};
