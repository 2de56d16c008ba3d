// Moves and converts a thread's few neighbouring elements together. A load or a store is predicated, since a branch
// around it would keep the compiler from moving it past the others.

#define NOT_UNROLLED _Pragma("unroll 1")
#define ONLY_IF(flag, instruction) "{ .reg .pred p; setp.ne.b32 p, " flag ", 0; @p " instruction "; }"

// Gives zeros for elements that do not exist.
template <typename Elements>
NDG_INLINE Elements load_if(U32 exists, const Elements* from) {
  if constexpr (sizeof(Elements) == 2) {
    U16 bits = 0;
    asm volatile(ONLY_IF("%1", "ld.global.b16 %0, [%2]") : "+h"(bits) : "r"(exists), "l"(from));
    return from_bits<Elements>(bits);
  } else if constexpr (sizeof(Elements) == 4) {
    U32 bits = 0;
    asm volatile(ONLY_IF("%1", "ld.global.b32 %0, [%2]") : "+r"(bits) : "r"(exists), "l"(from));
    return from_bits<Elements>(bits);
  } else {
    uint2 bits = {};
    asm volatile(ONLY_IF("%2", "ld.global.v2.b32 {%0, %1}, [%3]")
                 : "+r"(bits.x), "+r"(bits.y)
                 : "r"(exists), "l"(from));
    return from_bits<Elements>(bits);
  }
}

template <typename Elements>
NDG_INLINE void store_if(U32 exists, Elements* to, Elements elements) {
  if constexpr (sizeof(Elements) == 2) {
    asm volatile(ONLY_IF("%1", "st.global.b16 [%0], %2")::"l"(to), "r"(exists), "h"(from_bits<U16>(elements)));
  } else if constexpr (sizeof(Elements) == 4) {
    asm volatile(ONLY_IF("%1", "st.global.b32 [%0], %2")::"l"(to), "r"(exists), "r"(from_bits<U32>(elements)));
  } else {
    const auto bits = from_bits<uint2>(elements);
    asm volatile(ONLY_IF("%1", "st.global.v2.b32 [%0], {%2, %3}")::"l"(to), "r"(exists), "r"(bits.x), "r"(bits.y));
  }
}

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
