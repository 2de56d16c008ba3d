// Makes and reads the 8-bit codes of quantised arrays.

// Conversions to integers are slow, so a code is held as its sum with this number, whose low byte is then the code's.
constexpr F32 kCodeBase = 0x1.8p23F;

enum class Division { None, Exact, ByReciprocal };

// Returns the code of x, added to kCodeBase. The scale must be far from overflowing or underflowing.
template <typename T, Division How>
NDG_INLINE F32 based_code(F32 x, F32 scale, F32 reciprocal, F32 zero_point) {
  constexpr F32 kLowest = kIsSigned<T> ? -128 : 0;
  F32 steps = How == Division::None ? x : x * reciprocal;
  // One correction by the remainder gives the rounded quotient, without the slow path that a division has.
  if (How == Division::Exact && fabsf(steps) < 512) steps = fmaf(fmaf(-steps, scale, x), reciprocal, steps);
  if (How == Division::Exact && steps != steps) steps = -zero_point;
  steps = fminf(fmaxf(steps, kLowest - zero_point), kLowest + 255 - zero_point);
  // The sum rounds, and an exact tie must go to an even number of steps, whatever the zero point.
  return How == Division::ByReciprocal ? steps + (kCodeBase + zero_point) : steps + kCodeBase + zero_point;
}

// The table starts with the entry of the lowest code.
template <typename T>
struct LookUpCodes {
  const U8* table;
  const T* codes;
  U8* result;
  I64 count;

  __device__ void run() const { EACH_ITEM(I64, i, count) result[i] = table[codes[i] + (kIsSigned<T> ? 128 : 0)]; }
};

// A range always holds 0, and is NaN once it has met one.
struct alignas(8) Range {
  NDG_INLINE void include(Range other) { *this = {at_most(low, other.low), at_least(high, other.high)}; }

  // Gives each thread the range of the whole block.
  NDG_INLINE void share() {
    __shared__ Pack<F32, 2> of_warp[kBlock / kWarp];
    UNROLLED for (int bit = 1; bit < kWarp; bit *= 2)
        include({__shfl_xor_sync(kWholeWarp, low, bit), __shfl_xor_sync(kWholeWarp, high, bit)});
    if (own_lane() == 0) of_warp[own_warp()] = {low, high};
    __syncthreads();
    UNROLLED for (const auto& each : of_warp) include({each.lane[0], each.lane[1]});
  }

  F32 low = 0;
  F32 high = 0;
};

// Dynamic quantisation is two launches of one grid. In the first, each block finds the range of its elements.
template <typename T, int Lanes>
struct FindRanges {
  const Pack<T, Lanes>* x;
  Range* ranges;
  I64 count;

  __device__ void run() const {
    Range range;
    _Pragma("unroll 4") EACH_ITEM(I64, i, count) {
      const Pack<T, Lanes> pack = x[i];
      UNROLLED for (const T each : pack.lane) range.include({widen(each), widen(each)});
    }
    range.share();
    if (threadIdx.x == 0) ranges[blockIdx.x] = range;
  }
};

template <typename T, int Lanes>
struct QuantizeInRange {
  const Pack<T, Lanes>* x;
  const Range* ranges;
  I64 count;
  Pack<U8, Lanes>* codes;
  F32* found_scale;
  U8* found_zero_point;

  // It goes backwards, since the L2 cache still has the elements that were read last.
  template <typename CodeOf>
  NDG_INLINE void write_codes(CodeOf code_of) const {
    _Pragma("unroll 4") EACH_ITEM(I64, i, count) {
      const Pack<T, Lanes> pack = x[count - 1 - i];
      Pack<U8, Lanes> result;
      UNROLLED for (int lane = 0; lane < Lanes; ++lane) result.lane[lane] = code_of(widen(pack.lane[lane]));
      codes[count - 1 - i] = result;
    }
  }

  __device__ void run() const {
    Range range;
    for (int block = threadIdx.x; block < gridDim.x; block += kBlock) range.include(ranges[block]);
    range.share();
    const F32 scale = (range.high == range.low ? 255 : range.high - range.low) / 255;
    const F32 reciprocal = 1 / scale;
    const F32 zero_point = narrow<U8>(rintf((0 - range.low) / scale));
    if (blockIdx.x == 0 && threadIdx.x == 0) {
      *found_scale = scale;
      *found_zero_point = U8(zero_point);
    }
    if (scale > 0x1p-60F && scale < 0x1p60F) {
      write_codes(
          [&](F32 x) { return U8(from_bits<U32>(based_code<U8, Division::Exact>(x, scale, reciprocal, zero_point))); });
    } else {
      write_codes([&](F32 x) { return narrow<U8>(rintf(x / scale) + zero_point); });
    }
  }
};
