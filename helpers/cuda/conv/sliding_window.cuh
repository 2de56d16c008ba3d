// Pooling, and the depthwise convolutions that depthwise.cuh does not take, in NCHW or NHWC, along up to three axes. A
// thread finds one element of the result, or `Lanes` neighbouring channels.

enum class Combining { Max, Average, AverageWithPadding, Weighted };

struct WindowAxis {
  I64 inputs, outputs, size, stride, dilation, padding, step;  // `step` is the input's stride in memory.
};

struct Position {
  int example, channel, along[3];
};

// A size that is not 0 is that axis's, so that the loops unroll.
template <int Lanes, bool ChannelsLast, int Depth, int Height, int Width>
struct ConvGeometry {
  I64 batch, channels, example_step, channel_step;
  WindowAxis axes[3];

  template <I64 WindowAxis::* Count>
  NDG_INLINE I64 items() const {
    return batch * channels / Lanes * (axes[0].*Count) * (axes[1].*Count) * (axes[2].*Count);
  }

  template <I64 WindowAxis::* Count>
  NDG_INLINE Position position_of(U32 item) const {
    const auto take = [&](U32 count) {
      const U32 low = item % count;
      item /= count;
      return int(low);
    };
    Position position;
    if constexpr (ChannelsLast) position.channel = take(U32(channels) / Lanes) * Lanes;
    UNROLLED for (int axis = 2; axis >= 0; --axis) position.along[axis] =
        axes[axis].*Count > 1 ? take(U32(axes[axis].*Count)) : 0;
    if constexpr (!ChannelsLast) position.channel = take(U32(channels));
    position.example = int(item);
    return position;
  }

  NDG_INLINE int start_of(const Position& position) const {
    return position.example * int(example_step) + position.channel * int(channel_step);
  }

  // Returns the offset in an array of this many rows, with the example and the channel of `position`. In NHWC its
  // pixels are `pixel_step` apart, and it is otherwise dense.
  NDG_INLINE int output_index(const Position& position, int z, int y, int x, int rows, int pixel_step) const {
    const int plane = ChannelsLast ? position.example : position.example * int(channels) + position.channel;
    const int pixel = ((plane * int(axes[0].outputs) + z) * rows + y) * int(axes[2].outputs) + x;
    return ChannelsLast ? pixel * (pixel_step / Lanes) + position.channel / Lanes : pixel;
  }

  // Calls visit(tap, offset, is_inside) for each position in a window, with the offset from the channel's start.
  template <typename Visit>
  NDG_INLINE void for_each_tap(const int (&window)[3], const Visit& visit) const {
    const auto at = [&](int axis, int tap) {
      return window[axis] * int(axes[axis].stride) + tap * int(axes[axis].dilation) - int(axes[axis].padding);
    };
    const auto holds = [&](int axis, int index) { return U32(index) < U32(axes[axis].inputs); };
    int tap = 0;
    UNROLLED for (int d = 0; d < (Depth > 0 ? Depth : int(axes[0].size)); ++d) {
      UNROLLED for (int h = 0; h < (Height > 0 ? Height : int(axes[1].size)); ++h) {
        UNROLLED for (int w = 0; w < (Width > 0 ? Width : int(axes[2].size)); ++w) {
          const int z = at(0, d), y = at(1, h), x = at(2, w);
          const U32 offset = z * U32(axes[0].step) + y * U32(axes[1].step) + x * U32(axes[2].step);
          visit(tap++, int(offset), holds(0, z) && holds(1, y) && holds(2, x));
        }
      }
    }
  }
};

// A thread takes `Rows` windows, one below the other, which share its divisions and its weights.
template <typename T, Combining How, int Rows, int Lanes, bool ChannelsLast, int Depth, int Height, int Width>
struct Slide {
  using Elements = Pack<T, Lanes>;
  using Real = decltype(widen(T{}));

  ConvGeometry<Lanes, ChannelsLast, Depth, Height, Width> geometry;  // Their outputs down are counted in threads.
  I64 output_rows, output_pixel_step;
  const T* input;
  Elements* output;
  const T* weights;
  I64 tap_step, filter_step;

  static NDG_INLINE Elements load(const T* first) { return *reinterpret_cast<const Elements*>(first); }

  // Halves are compared in pairs, without being widened.
  NDG_INLINE Elements largest_halves(const Position& position, int row) const {
    using Pairs = Pack<U32, Lanes / 2>;
    const T* plane = input + geometry.start_of(position);
    Pairs largest;
    UNROLLED for (U32& pair : largest.lane) pair = pair_of<T>(minus_infinity(), minus_infinity());
    const Pairs padding = largest;
    geometry.for_each_tap({position.along[0], row, position.along[2]}, [&](int /*tap*/, int offset, bool is_inside) {
      const Pairs x = is_inside ? *reinterpret_cast<const Pairs*>(plane + offset) : padding;
      UNROLLED for (int l = 0; l < Lanes / 2; ++l) largest.lane[l] = larger_of_pairs<T>(largest.lane[l], x.lane[l]);
    });
    return from_bits<Elements>(largest);
  }

  NDG_INLINE Elements combine(const Position& position, int row) const {
    if constexpr (How == Combining::Max && sizeof(T) == 2 && Lanes > 1) return largest_halves(position, row);
    const T* plane = input + geometry.start_of(position);
    const T* filter = weights + position.channel * int(filter_step);
    Real totals[Lanes];
    UNROLLED for (int l = 0; l < Lanes; ++l) totals[l] = How == Combining::Max ? from_bits<F32>(0xFF800000U) : 0;
    int count = 0;
    geometry.for_each_tap({position.along[0], row, position.along[2]}, [&](int tap, int offset, bool is_inside) {
      const Elements x = is_inside ? load(plane + offset) : Elements{};
      const Elements factors =
          How == Combining::Weighted ? load(filter + tap * (ChannelsLast ? int(tap_step) : 1)) : Elements{};
      count += is_inside || How == Combining::AverageWithPadding ? 1 : 0;
      UNROLLED for (int l = 0; l < Lanes; ++l) {
        const Real element = widen(x.lane[l]);
        if (How == Combining::Max) {
          if (is_inside) totals[l] = maximum(totals[l], element);
        } else {
          totals[l] =
              How == Combining::Weighted ? fma(element, widen(factors.lane[l]), totals[l]) : totals[l] + element;
        }
      }
    });
    Elements result;
    UNROLLED for (int l = 0; l < Lanes; ++l) {
      // A half type hides the rounding of a reciprocal, which all the lanes share.
      if (How == Combining::Average || How == Combining::AverageWithPadding)
        totals[l] = sizeof(T) == 2 ? totals[l] * (Real(1) / count) : totals[l] / count;
      result.lane[l] = narrow<T>(totals[l]);
    }
    return result;
  }

  __device__ void run() const {
    take_turn();
    EACH_ITEM(U32, i, geometry.template items<&WindowAxis::outputs>()) {
      const Position position = geometry.template position_of<&WindowAxis::outputs>(i);
      Elements results[Rows];
      UNROLLED for (int row = 0; row < Rows; ++row) results[row] = combine(position, position.along[1] * Rows + row);
      UNROLLED for (int row = 0; row < Rows; ++row) {
        const int down = position.along[1] * Rows + row;
        if (down < output_rows)
          output[geometry.output_index(position, position.along[0], down, position.along[2], int(output_rows),
                                       int(output_pixel_step))] = results[row];
      }
    }
  }
};
