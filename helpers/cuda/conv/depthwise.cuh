// Depthwise convolution along two axes, in NCHW or NHWC, with register tiling. A thread keeps the filters of `Lanes`
// neighbouring channels in registers, and goes down a strip of `Columns` outputs. It loads each input once, and adds it
// to the totals of all the rows whose windows hold it.

// These are an image's strides, in bytes.
struct Steps {
  I64 example, channel, down, across;
};

struct TiledAxis {
  I64 inputs, outputs, tile, tiles, dilation, padding;

  // A tile's outputs are a dilation apart, since only those share their inputs.
  NDG_INLINE int first_output(U32 number) const {
    const U32 gap = dilation;
    return gap == 1 ? number * U32(tile) : number / gap * gap * U32(tile) + number % gap;
  }
};

// A cursor is at one row of a strip, in an image. A bit is set for each of the strip's columns that the image has.
template <typename Elements, int Columns>
struct RowCursor {
  char* row;
  I64 row_step, column_step;
  U32 columns;

  NDG_INLINE Elements* at(int column) const { return reinterpret_cast<Elements*>(row + column * column_step); }

  NDG_INLINE void load(Elements (&to)[Columns], bool row_exists) {
    const U32 wanted = row_exists ? columns : 0;
    UNROLLED for (int i = 0; i < Columns; ++i) to[i] = load_if(wanted & 1U << i, at(i));
    row += row_step;
  }

  NDG_INLINE void store(const Elements (&from)[Columns]) {
    UNROLLED for (int i = 0; i < Columns; ++i) store_if(columns & 1U << i, at(i), from[i]);
    row += row_step;
  }
};

template <typename T, int Lanes, int Columns, bool ChannelsLast, int Height, int Width, int StrideDown,
          int StrideAcross, typename Function, bool HasResidual, bool HasSums>
struct Depthwise {
  static constexpr int kInputs = (Columns - 1) * StrideAcross + Width;
  // So many rows of outputs are under way at once. A trip takes `StrideDown` rows of inputs, and ends the last of them.
  static constexpr int kOpenRows = (Height + StrideDown - 1) / StrideDown;
  using Elements = Pack<T, Lanes>;
  using Row = F32[Columns][Lanes];

  I64 batch, channels;
  TiledAxis down, across;
  char* input;
  Steps input_steps;
  char* output;
  Steps output_steps;
  char* residual;
  Steps residual_steps;
  const T* weights;
  I64 tap_step, filter_step;
  const T* bias;
  FloatField low, high;
  F32* sums;  // This is [examples, strips, channels].

  struct Strip {
    int example, channel, number, top, left;
  };

  // Neighbouring threads take what is nearest in memory.
  NDG_INLINE Strip strip_of(U32 item) const {
    const auto take = [&](U32 count) {
      const U32 part = item % count;
      item /= count;
      return int(part);
    };
    int channel = 0;
    if constexpr (ChannelsLast) channel = take(U32(channels) / Lanes) * Lanes;
    const int column = take(U32(across.tiles)), row = take(U32(down.tiles));
    if constexpr (!ChannelsLast) channel = take(U32(channels));
    return {int(item), channel, row * int(across.tiles) + column, down.first_output(row), across.first_output(column)};
  }

  template <int Count>
  NDG_INLINE RowCursor<Elements, Count> cursor(char* image, const Steps& steps, const Strip& strip, int top, int left,
                                               U32 width) const {
    U32 columns = 0;
    UNROLLED for (int i = 0; i < Count; ++i) columns |= U32(U32(left + i * int(across.dilation)) < width) << i;
    return {
        image + strip.example * steps.example + strip.channel * steps.channel + top * steps.down + left * steps.across,
        steps.down * down.dilation, steps.across * across.dilation, columns};
  }

  // Each row's totals move on to the next place as they gain their products, so that nothing is copied.
  static NDG_INLINE void add_products(Row (&totals)[kOpenRows], const F32 (&x)[StrideDown][kInputs][Lanes],
                                      const F32 (&filter)[Height * Width][Lanes]) {
    UNROLLED for (int open = kOpenRows - 1; open >= 0; --open) {
      UNROLLED for (int column = 0; column < Columns; ++column) {
        UNROLLED for (int l = 0; l < Lanes; ++l) {
          F32 total = open > 0 ? totals[open > 0 ? open - 1 : 0][column][l] : 0;
          UNROLLED for (int y = 0; y < min(StrideDown, Height - open * StrideDown); ++y) {
            UNROLLED for (int w = 0; w < Width; ++w) total =
                fmaf(x[y][column * StrideAcross + w][l], filter[(open * StrideDown + y) * Width + w][l], total);
          }
          totals[open][column][l] = total;
        }
      }
    }
  }

  __device__ void run() const {
    take_turn();
    const U32 item = blockIdx.x * blockDim.x + threadIdx.x;
    if (item >= batch * down.tiles * across.tiles * (channels / Lanes)) return;
    const Strip strip = strip_of(item);
    const int gap = down.dilation, rows = min(int(down.tile), (int(down.outputs) - strip.top + gap - 1) / gap);
    // The trips that would see only padding are left out at the top, and only move the totals on at the bottom.
    int y = strip.top * StrideDown - int(down.padding), row = 1 - kOpenRows;
    for (; row < 0 && y + (StrideDown - 1) * gap < 0; ++row) y += StrideDown * gap;

    auto inputs =
        cursor<kInputs>(input, input_steps, strip, y, strip.left * StrideAcross - int(across.padding), across.inputs);
    Elements fetched[StrideDown][kInputs];
    const auto fetch = [&](int top, bool is_wanted) {
      UNROLLED for (int i = 0; i < StrideDown; ++i)
          inputs.load(fetched[i], is_wanted && U32(top + i * gap) < U32(down.inputs));
    };
    fetch(y, true);

    F32 filter[Height * Width][Lanes], shift[Lanes], sum[Lanes] = {};
    const T* taps = weights + strip.channel * int(filter_step);
    UNROLLED for (int tap = 0; tap < Height * Width; ++tap)
        widen_lanes(filter[tap], *reinterpret_cast<const Elements*>(taps + tap * int(tap_step)));
    widen_lanes(shift, load_if(bias != nullptr, reinterpret_cast<const Elements*>(bias + strip.channel)));

    auto outputs = cursor<Columns>(output, output_steps, strip, strip.top, strip.left, across.outputs);
    auto residuals = cursor<Columns>(residual, residual_steps, strip, strip.top, strip.left, across.outputs);
    const auto finish = [&](const Row& totals) {
      Elements terms[Columns], results[Columns];
      if constexpr (HasResidual) residuals.load(terms, true);
      UNROLLED for (int column = 0; column < Columns; ++column) {
        F32 x[Lanes];
        UNROLLED for (int l = 0; l < Lanes; ++l) {
          x[l] = totals[column][l] + shift[l];
          if constexpr (HasResidual) x[l] += widen(terms[column].lane[l]);
          x[l] = Function::of(x[l], low.value, high.value);
        }
        results[column] = narrow_lanes<T>(x);
        if (HasSums && (outputs.columns & 1U << column) != 0) {
          UNROLLED for (int l = 0; l < Lanes; ++l) sum[l] += widen(results[column].lane[l]);
        }
      }
      outputs.store(results);
    };

    Row totals[kOpenRows] = {};
    NOT_UNROLLED for (; row < rows && y < int(down.inputs); ++row) {
      F32 x[StrideDown][kInputs][Lanes];
      UNROLLED for (int i = 0; i < StrideDown * kInputs; ++i)
          widen_lanes(x[i / kInputs][i % kInputs], fetched[i / kInputs][i % kInputs]);
      fetch(y += StrideDown * gap, row + 1 < rows);
      add_products(totals, x, filter);
      if (row >= 0) finish(totals[kOpenRows - 1]);
    }
    NOT_UNROLLED for (; row < rows; ++row) {
      UNROLLED for (int open = kOpenRows - 1; open >= 0; --open) {
        UNROLLED for (int i = 0; i < Columns * Lanes; ++i) totals[open][i / Lanes][i % Lanes] =
            open > 0 ? totals[open > 0 ? open - 1 : 0][i / Lanes][i % Lanes] : 0;
      }
      if (row >= 0) finish(totals[kOpenRows - 1]);
    }
    if constexpr (HasSums) {
      F32* own = sums + (strip.example * down.tiles * across.tiles + strip.number) * channels + strip.channel;
      UNROLLED for (int l = 0; l < Lanes; ++l) own[l] = sum[l];
    }
  }
};
