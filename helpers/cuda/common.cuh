// NVRTC compiles this after the scalar headers, and before each of the other files here.

constexpr int kBlock = 256;
constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = ~0U;

#define UNROLLED _Pragma("unroll")
#define EACH_ITEM(Index, i, count) \
  for (Index i = Index(blockIdx.x) * kBlock + threadIdx.x; i < Index(count); i += Index(gridDim.x) * kBlock)

// One instruction moves these neighbouring elements, if their count is a power of two.
template <typename T, int Lanes>
struct alignas(sizeof(T) * (Lanes & -Lanes)) Pack {
  T lane[Lanes];
};

// A kernel may ask for registers to be shared out so that this many of its blocks fit on an SM. 0 asks for nothing.
template <typename Job>
constexpr int kBlocksOnSm = 0;
template <typename Job>
  requires(Job::kBlocksOnSm > 0)
constexpr int kBlocksOnSm<Job> = Job::kBlocksOnSm;

// A kernel's fields all have 64 bits, so this is how it takes a float.
struct alignas(8) FloatField {
  F32 value;
};

NDG_INLINE int own_lane() { return threadIdx.x % kWarp; }
NDG_INLINE int own_warp() { return threadIdx.x / kWarp; }
NDG_INLINE F32 minus_infinity() { return from_bits<F32>(0xFF800000U); }

// These two combine the values of the lanes whose numbers differ only in the bits from Low up to, but not with, High.
template <int Low, int High>
NDG_INLINE F32 sum_across_lanes(F32 value) {
  UNROLLED for (int bit = Low; bit < High; bit *= 2) value += __shfl_xor_sync(kWholeWarp, value, bit);
  return value;
}

template <int Low, int High>
NDG_INLINE F32 max_across_lanes(F32 value) {
  UNROLLED for (int bit = Low; bit < High; bit *= 2) value = fmaxf(value, __shfl_xor_sync(kWholeWarp, value, bit));
  return value;
}

struct ErrorWord {
  unsigned long long site;
  I64 index;
  I64 size;

  __device__ void report(U64 own_site, I64 bad_index, I64 axis_size) {
    if (atomicCAS(&site, 0, own_site) != 0) return;
    index = bad_index;
    size = axis_size;
  }
};

// Returns the sum of the values of this lane and those before it.
template <typename T>
NDG_INLINE T sum_through_lane(T value) {
  UNROLLED for (int distance = 1; distance < kWarp; distance *= 2) {
    const T earlier = __shfl_up_sync(kWholeWarp, value, distance);
    if (threadIdx.x % kWarp >= distance) value = add(earlier, value);
  }
  return value;
}

// Returns how many blocks took a ticket before this one. Those have all started, so this one may wait for them.
NDG_INLINE U32 take_ticket(U32* tickets) {
  __shared__ U32 ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1);
  __syncthreads();
  return ticket;
}
