// The gradient of max pooling, in two kernels. An element gets the gradient of each window whose first maximum it is.
// sliding_window.cuh comes before this file, and all the arrays are dense.

// Finds the tap of each window's first maximum. A NaN counts as the largest.
template <typename T, int Lanes, bool ChannelsLast, int Depth, int Height, int Width>
struct FindMaxima {
  using Elements = Pack<T, Lanes>;

  ConvGeometry<Lanes, ChannelsLast, Depth, Height, Width> geometry;
  const T* input;
  Pack<U8, Lanes>* taps;

  __device__ void run() const {
    EACH_ITEM(U32, i, geometry.template items<&WindowAxis::outputs>()) {
      const Position position = geometry.template position_of<&WindowAxis::outputs>(i);
      const T* plane = input + geometry.start_of(position);
      F32 largest[Lanes] = {};
      int best[Lanes] = {};
      bool has_any = false;
      geometry.for_each_tap(position.along, [&](int tap, int offset, bool is_inside) {
        const Elements x = is_inside ? *reinterpret_cast<const Elements*>(plane + offset) : Elements{};
        UNROLLED for (int l = 0; l < Lanes; ++l) {
          const F32 element = widen(x.lane[l]);
          if (is_inside && (!has_any || (largest[l] == largest[l] && !(element <= largest[l]))))
            best[l] = tap, largest[l] = element;
        }
        has_any |= is_inside;
      });
      Pack<U8, Lanes> found;
      UNROLLED for (int l = 0; l < Lanes; ++l) found.lane[l] = best[l];
      taps[i] = found;
    }
  }
};

template <typename T, int Lanes, bool ChannelsLast, int Depth, int Height, int Width>
struct RouteToMaxima {
  using Elements = Pack<T, Lanes>;

  ConvGeometry<Lanes, ChannelsLast, Depth, Height, Width> geometry;
  const Pack<U8, Lanes>* taps;
  const Elements* arriving;
  Elements* gradient;

  // Strides and dilations are nearly always 1 or 2.
  static NDG_INLINE int divided(int number, int step) { return step <= 2 ? number >> (step - 1) : number / step; }

  // Calls visit(window, tap) for each window along an axis that holds this index.
  template <typename Visit>
  static NDG_INLINE void for_each_window(const WindowAxis& axis, int index, const Visit& visit) {
    const int padded = index + int(axis.padding), stride = int(axis.stride), dilation = int(axis.dilation);
    const int first = divided(max(padded - int(axis.size - 1) * dilation + stride - 1, 0), stride);
    for (int window = first; window <= min(divided(padded, stride), int(axis.outputs) - 1); ++window) {
      const int tap = divided(padded - window * stride, dilation);
      if (window * stride + tap * dilation == padded) visit(window, tap);
    }
  }

  __device__ void run() const {
    const auto& axes = geometry.axes;
    EACH_ITEM(U32, i, geometry.template items<&WindowAxis::inputs>()) {
      const Position position = geometry.template position_of<&WindowAxis::inputs>(i);
      const int plane = ChannelsLast ? position.example : position.example * int(geometry.channels) + position.channel;
      F32 totals[Lanes] = {};
      for_each_window(axes[0], position.along[0], [&](int z, int d) {
        for_each_window(axes[1], position.along[1], [&](int y, int h) {
          for_each_window(axes[2], position.along[2], [&](int x, int w) {
            const int pixel =
                ((plane * int(axes[0].outputs) + z) * int(axes[1].outputs) + y) * int(axes[2].outputs) + x;
            const int window = ChannelsLast ? (pixel * int(geometry.channels) + position.channel) / Lanes : pixel;
            const int tap = (d * int(axes[1].size) + h) * int(axes[2].size) + w;
            const Pack<U8, Lanes> chosen = taps[window];
            const Elements shares = arriving[window];
            UNROLLED for (int l = 0; l < Lanes; ++l) totals[l] += chosen.lane[l] == tap ? widen(shares.lane[l]) : 0;
          });
        });
      });
      Elements result;
      UNROLLED for (int l = 0; l < Lanes; ++l) result.lane[l] = narrow<T>(totals[l]);
      gradient[i] = result;
    }
  }
};
