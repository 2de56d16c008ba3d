// Stable argsort of rows: a rank sort for short ones, radix select for the top k, and LSD radix sort for the rest.
// Elements are compared as unsigned keys, a digit of eight bits at a time.

constexpr int kDigits = 256;
static_assert(kDigits == kBlock);

// NaN is the largest, and the two zeros are equal.
template <typename Key, typename T>
NDG_INLINE Key key_of(T x, I64 descending) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  Key key = from_bits<Key>(x == 0 ? T(0) : x);
  if constexpr (kIsFloat<T>) {
    key = x != x ? ~Key{0} : (key & kSign) != 0 ? ~key : key | kSign;
  } else if constexpr (kIsSigned<T>) {
    key ^= kSign;
  }
  return descending != 0 ? ~key : key;
}

// In a short row, an element's rank is the count of those that come before it.
template <typename T, typename Key>
struct RankByCounting {
  const T* elements;
  I64* output;
  I64 rows, length, kept, descending;

  __device__ void run() const {
    EACH_ITEM(I64, i, rows * length) {
      const I64 row = i / length;
      const int position = int(i - row * length);
      const Key own = key_of<Key>(elements[i], descending);
      int rank = 0;
      for (int other = 0; other < int(length); ++other) {
        const Key key = key_of<Key>(elements[row * length + other], descending);
        rank += key < own || (key == own && other < position) ? 1 : 0;
      }
      if (rank < kept) output[row * kept + rank] = position;
    }
  }
};

// This finds the top k of long rows. A block narrows down the last of them, by the digits of its key and then its
// position.
template <typename T, typename Key, int Threads>
struct SelectFirst {
  const T* elements;
  I64* output;
  I64 length, kept, descending;

  struct Bound {
    Key key, key_mask;
    U32 position, place_mask;
    int wanted;  // Of those that match it so far.
    bool takes_all;
  };

  // The first warp finds the digit at which the wanted ones run out. `bit` counts through the position and then the
  // key.
  static __device__ void narrow_down(Bound& bound, const int* counts, int bit) {
    constexpr int kShare = kDigits / kWarp;
    const int wanted = bound.wanted;
    int own = 0;
    for (int i = 0; i < kShare; ++i) own += counts[threadIdx.x * kShare + i];
    int before = sum_through_lane(own) - own;
    __syncwarp();
    if (before >= wanted || before + own < wanted) return;
    U32 digit = threadIdx.x * kShare;
    while (before + counts[digit] < wanted) before += counts[digit++];
    bound.wanted = wanted - before;
    bound.takes_all = before + counts[digit] == wanted;
    if (bit >= 32) {
      bound.key |= Key{digit} << (bit - 32);
      bound.key_mask |= Key{kDigits - 1} << (bit - 32);
    } else {
      bound.position |= digit << bit;
      bound.place_mask |= U32{kDigits - 1} << bit;
    }
  }

  __device__ void run() const {
    __shared__ int counts[kDigits];
    __shared__ Bound shared_bound;
    __shared__ Key keys[Threads];
    __shared__ U32 positions[Threads];
    __shared__ int found;
    const T* row = elements + blockIdx.x * length;
    Bound bound = {0, 0, 0, 0, int(kept), false};
    if (threadIdx.x == 0) shared_bound = bound, found = 0;
    for (int bit = 8 * sizeof(Key) + 24; !bound.takes_all; bit -= 8) {
      if (threadIdx.x < kDigits) counts[threadIdx.x] = 0;
      __syncthreads();
#pragma unroll 4
      for (U32 position = threadIdx.x; position < U32(length); position += Threads) {
        const Key key = key_of<Key>(row[position], descending);
        if ((key & bound.key_mask) == bound.key && (position & bound.place_mask) == bound.position)
          atomicAdd(&counts[(bit >= 32 ? U32(key >> (bit - 32)) : position >> bit) % kDigits], 1);
      }
      __syncthreads();
      if (threadIdx.x < kWarp) narrow_down(shared_bound, counts, bit);
      __syncthreads();
      bound = shared_bound;
    }
#pragma unroll 4
    for (U32 position = threadIdx.x; position < U32(length); position += Threads) {
      const Key key = key_of<Key>(row[position], descending);
      const Key high = key & bound.key_mask;
      if (high > bound.key || (high == bound.key && (position & bound.place_mask) > bound.position)) continue;
      const int slot = atomicAdd(&found, 1);
      keys[slot] = key;
      positions[slot] = position;
    }
    __syncthreads();
    if (threadIdx.x >= kept) return;
    const Key own = keys[threadIdx.x];
    const U32 position = positions[threadIdx.x];
    int rank = 0;
    for (int other = 0; other < int(kept); ++other)
      rank += keys[other] < own || (keys[other] == own && positions[other] < position) ? 1 : 0;
    output[blockIdx.x * kept + rank] = position;
  }
};

// This is one pass of the radix sort, with a block for each tile of a row. It counts each tile's digits; or, once those
// counts have been summed along the row, it moves the tile's keys and positions. The first pass reads `elements`, and
// the last writes `output`.
template <typename T, typename Key, int Items, bool Moves>
struct RadixPass {
  const T* elements;
  const Key* from_keys;
  const U32* from_places;
  Key* to_keys;
  U32* to_places;
  I64* output;
  I32* counts;  // [rows, tiles, digits]
  I64 length, tiles, kept, descending, bit;

  static constexpr int kTile = kBlock * Items;
  static constexpr int kWarps = kBlock / kWarp;

  __device__ U32 digit_of(Key key) const { return U32(key >> bit) % kDigits; }

  static __device__ int sum_before_thread(int value) {
    __shared__ int of_warps[kWarps];
    int sum = sum_through_lane(value);
    __syncthreads();
    if (threadIdx.x % kWarp == kWarp - 1) of_warps[threadIdx.x / kWarp] = sum;
    __syncthreads();
    for (int warp = 0; warp < threadIdx.x / kWarp; ++warp) sum += of_warps[warp];
    return sum - value;
  }

  static __device__ unsigned lanes_with(U32 digit) {
    unsigned lanes = kWholeWarp;
    UNROLLED for (U32 mask = 1; mask < kDigits; mask *= 2) {
      const unsigned with_bit = __ballot_sync(kWholeWarp, (digit & mask) != 0);
      lanes &= (digit & mask) != 0 ? with_bit : ~with_bit;
    }
    return lanes;
  }

  __device__ void run() const {
    const I64 row = blockIdx.x / U32(tiles);
    const U32 tile = blockIdx.x % U32(tiles);
    const U32 first = tile * kTile + threadIdx.x / kWarp * kWarp * Items + threadIdx.x % kWarp;
    Key keys[Items];
    U32 positions[Items];
    // Those past the row's end have the highest key, and so stay last.
    UNROLLED for (int item = 0; item < Items; ++item) {
      const U32 position = first + item * kWarp;
      const I64 at = row * length + position;
      keys[item] = position >= length ? ~Key{0} : bit == 0 ? key_of<Key>(elements[at], descending) : from_keys[at];
      if constexpr (Moves) positions[item] = position >= length || bit == 0 ? position : from_places[at];
    }
    if constexpr (Moves) {
      move(keys, positions, row, tile);
    } else {
      __shared__ int own[kDigits];
      own[threadIdx.x] = 0;
      __syncthreads();
      UNROLLED for (int item = 0; item < Items; ++item) atomicAdd(&own[digit_of(keys[item])], 1);
      __syncthreads();
      counts[I64(blockIdx.x) * kDigits + threadIdx.x] = own[threadIdx.x];
    }
  }

  // The tile is sorted in shared memory first, so that equal digits are written together.
  __device__ void move(const Key (&keys)[Items], const U32 (&positions)[Items], I64 row, U32 tile) const {
    __shared__ int of_warps[kWarps][kDigits];
    __shared__ int shifts[kDigits];
    __shared__ Key sorted_keys[kTile];
    __shared__ U32 sorted_places[kTile];
    UNROLLED for (int warp = 0; warp < kWarps; ++warp) of_warps[warp][threadIdx.x] = 0;
    __syncthreads();
    int* own = of_warps[threadIdx.x / kWarp];
    int ranks[Items];
    UNROLLED for (int item = 0; item < Items; ++item) {
      const U32 digit = digit_of(keys[item]);
      const unsigned peers = lanes_with(digit);
      const int earlier = __popc(peers & ((1U << threadIdx.x % kWarp) - 1));
      ranks[item] = own[digit] + earlier;
      __syncwarp();
      if (earlier == 0) own[digit] += __popc(peers);
      __syncwarp();
    }
    __syncthreads();

    int in_tile = 0;
    UNROLLED for (int warp = 0; warp < kWarps; ++warp) in_tile += of_warps[warp][threadIdx.x];
    const I32* sums = counts + row * tiles * kDigits + threadIdx.x;
    const int in_row =
        sum_before_thread(sums[(tiles - 1) * kDigits]) + (tile > 0 ? sums[(tile - 1) * I64{kDigits}] : 0);
    int start = sum_before_thread(in_tile);
    shifts[threadIdx.x] = in_row - start;
    UNROLLED for (int warp = 0; warp < kWarps; ++warp) {
      const int count = of_warps[warp][threadIdx.x];
      of_warps[warp][threadIdx.x] = start;
      start += count;
    }
    __syncthreads();
    UNROLLED for (int item = 0; item < Items; ++item) {
      const int slot = own[digit_of(keys[item])] + ranks[item];
      sorted_keys[slot] = keys[item];
      sorted_places[slot] = positions[item];
    }
    __syncthreads();

    UNROLLED for (int item = 0; item < Items; ++item) {
      const int slot = item * kBlock + threadIdx.x;
      const I64 rank = shifts[digit_of(sorted_keys[slot])] + slot;
      if (output != nullptr) {
        if (rank < kept) output[row * kept + rank] = sorted_places[slot];
      } else if (rank < length) {
        to_keys[row * length + rank] = sorted_keys[slot];
        to_places[row * length + rank] = sorted_places[slot];
      }
    }
  }
};
