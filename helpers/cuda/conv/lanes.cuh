// Converts a thread's few neighbouring elements together.

#define NOT_UNROLLED _Pragma("unroll 1")

template <typename T, int Lanes>
NDG_INLINE void widen_lanes(F32 (&to)[Lanes], Pack<T, Lanes> elements) {
  UNROLLED for (int l = 0; l < Lanes; ++l) to[l] = widen(elements.lane[l]);
}

template <typename T, int Lanes>
NDG_INLINE Pack<T, Lanes> narrow_lanes(const F32 (&x)[Lanes]) {
  if constexpr (sizeof(T) == 2 && Lanes > 1) {
    Pack<U32, Lanes / 2> pairs;
    UNROLLED for (int l = 0; l < Lanes; l += 2) pairs.lane[l / 2] = pair_of<T>(x[l], x[l + 1]);
    return from_bits<Pack<T, Lanes>>(pairs);
  } else {
    Pack<T, Lanes> elements;
    UNROLLED for (int l = 0; l < Lanes; ++l) elements.lane[l] = narrow<T>(x[l]);
    return elements;
  }
}
