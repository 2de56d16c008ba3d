// These are PTX instructions for which CUDA C++ has no plain function. NVRTC compiles them after common.cuh. sm_75
// lacks several of them, and gets slower forms that give the same results.
//
// In the tensor cores' fragments, a lane holds pairs of neighbours: those at column 2 (lane % 4) of each 8 columns, in
// row lane / 4 and the row 8 below it.

template <typename T>
NDG_INLINE U32 pair_of(F32 low, F32 high) {
#if __CUDA_ARCH__ < 800
  return from_bits<U32>(Pack<T, 2>{narrow<T>(low), narrow<T>(high)});
#else
  U32 pair;
  if constexpr (kIsSame<T, F16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#endif
}

// Returns the low or the high half of a pair.
template <typename T>
NDG_INLINE F32 half_of(U32 pair, int half) {
  return widen(from_bits<T>(U16(pair >> 16 * half)));
}

template <typename T>
NDG_INLINE U32 subtract_pairs(U32 a, U32 b) {
  if constexpr (kIsSame<T, F16>) {
    asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
#if __CUDA_ARCH__ < 800
    a = pair_of<T>(half_of<T>(a, 0) - half_of<T>(b, 0), half_of<T>(a, 1) - half_of<T>(b, 1));
#else
    constexpr U32 kMinusOnes = 0xBF80BF80;  // Before sm_90, bfloat16 has no subtraction.
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(a) : "r"(b), "r"(kMinusOnes));
#endif
  }
  return a;
}

template <typename T>
NDG_INLINE U32 multiply_pairs(U32 a, U32 b) {
  if constexpr (kIsSame<T, F16>) {
    asm("mul.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    constexpr U32 kMinusZeros = 0x80008000;
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(kMinusZeros));
  }
  return a;
}

// A NaN counts as the larger.
template <typename T>
NDG_INLINE U32 larger_of_pairs(U32 a, U32 b) {
#if __CUDA_ARCH__ < 800
  return pair_of<T>(maximum(half_of<T>(a, 0), half_of<T>(b, 0)), maximum(half_of<T>(a, 1), half_of<T>(b, 1)));
#else
  if constexpr (kIsSame<T, F16>) {
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
#endif
}

NDG_INLINE int max_over_warp(int value) {
#if __CUDA_ARCH__ < 800
  UNROLLED for (int bit = 1; bit < kWarp; bit *= 2) value = max(value, __shfl_xor_sync(kWholeWarp, value, bit));
  return value;
#else
  return __reduce_max_sync(kWholeWarp, value);
#endif
}

// Returns (x & mask) | base. With two constants, the compiler would take two instructions.
NDG_INLINE U32 masked_into(U32 x, U32 mask, U32 base) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(x) : "r"(mask), "r"(base));
  return x;
}

// totals[16, 8] += a[16, 8] b[8, 8], which is the shape that sm_75 has. Its tensor cores have no bfloat16, so for that
// type the lanes pass each other their pairs.
template <typename T>
NDG_INLINE void multiply_add_by_eight(F32 (&totals)[4], U32 a0, U32 a1, U32 b) {
  if constexpr (kIsSame<T, F16>) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3])
        : "r"(a0), "r"(a1), "r"(b));
  } else {
    _Pragma("unroll 1") for (int pair = 0; pair < 4; ++pair) {
      const U32 rows[2] = {__shfl_sync(kWholeWarp, a0, pair, 4), __shfl_sync(kWholeWarp, a1, pair, 4)};
      UNROLLED for (int side = 0; side < 2; ++side) {
        const U32 column = __shfl_sync(kWholeWarp, b, (own_lane() % 4 * 2 + side) * 4 + pair);
        UNROLLED for (int i = 0; i < 4; ++i) {
          F32& total = totals[i / 2 * 2 + side];
          total = fmaf(half_of<T>(rows[i / 2], i % 2), half_of<T>(column, i % 2), total);
        }
      }
    }
  }
}

// totals[16, 8] += a[16, 16] b[16, 8]
template <typename T>
NDG_INLINE void multiply_add(F32 (&totals)[4], const U32 (&a)[4], U32 b0, U32 b1) {
#if __CUDA_ARCH__ < 800
  multiply_add_by_eight<T>(totals, a[0], a[1], b0);
  multiply_add_by_eight<T>(totals, a[2], a[3], b1);
#else
#define MULTIPLY_ADD(type)                                                   \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3])   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kIsSame<T, F16>) {
    MULTIPLY_ADD("f16");
  } else {
    MULTIPLY_ADD("bf16");
  }
#endif
}

NDG_INLINE U32 shared_address(const void* pointer) { return U32(__cvta_generic_to_shared(pointer)); }

// ldmatrix loads four squares of 8, whose rows the lanes point at.
template <bool Transposes>
NDG_INLINE void load_squares(U32 (&to)[4], const void* row) {
#define LOAD_SQUARES(form)                                                                \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                       \
               : "r"(shared_address(row))                                                 \
               : "memory")
  if constexpr (Transposes) {
    LOAD_SQUARES(".trans");
  } else {
    LOAD_SQUARES("");
  }
}

// Starts to copy 16 bytes to shared memory. If they do not exist, it writes zeros and reads nothing. On sm_75 the copy
// passes through registers, and there is nothing to wait for.
NDG_INLINE void start_copy(void* to, const void* from, bool exists) {
#if __CUDA_ARCH__ < 800
  uint4 bytes{};
  if (exists) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(bytes.x), "=r"(bytes.y), "=r"(bytes.z), "=r"(bytes.w)
                 : "l"(from)
                 : "memory");
  }
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(to)), "r"(bytes.x), "r"(bytes.y),
               "r"(bytes.z), "r"(bytes.w)
               : "memory");
#else
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(exists ? 16 : 0)
               : "memory");
#endif
}

// This one is for bytes that are read only once, which the L2 cache should evict before any others.
NDG_INLINE void start_streaming_copy(void* to, const void* from, bool exists = true) {
#if __CUDA_ARCH__ < 800
  start_copy(to, from, exists);
#else
  U64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(shared_address(to)), "l"(from),
               "r"(exists ? 16 : 0), "l"(policy)
               : "memory");
#endif
}

// Makes a group of the copies that this thread has started since the last one.
NDG_INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all this thread's groups of copies but the latest few.
template <int Pending>
NDG_INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// A branch around a load or a store would keep the compiler from moving it past other work, so these are predicated.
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
NDG_INLINE void store_if(U32 exists, void* to, Elements elements) {
  if constexpr (sizeof(Elements) == 2) {
    asm volatile(ONLY_IF("%1", "st.global.b16 [%0], %2")::"l"(to), "r"(exists), "h"(from_bits<U16>(elements)));
  } else if constexpr (sizeof(Elements) == 4) {
    asm volatile(ONLY_IF("%1", "st.global.b32 [%0], %2")::"l"(to), "r"(exists), "r"(from_bits<U32>(elements)));
  } else if constexpr (sizeof(Elements) == 8) {
    const auto bits = from_bits<uint2>(elements);
    asm volatile(ONLY_IF("%1", "st.global.v2.b32 [%0], {%2, %3}")::"l"(to), "r"(exists), "r"(bits.x), "r"(bits.y));
  } else {
    const auto bits = from_bits<uint4>(elements);
    asm volatile(ONLY_IF("%1", "st.global.v4.b32 [%0], {%2, %3, %4, %5}")::"l"(to), "r"(exists), "r"(bits.x),
                 "r"(bits.y), "r"(bits.z), "r"(bits.w));
  }
}

constexpr int kCacheLine = 128;

NDG_INLINE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Waits for every thread of the cluster, and then sees what they have written.
NDG_INLINE void synchronize_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
#endif
}
