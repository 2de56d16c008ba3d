// Stable argsort of rows: a rank sort for short ones, radix select for the top k, and LSD radix sort for the rest,
// within a block or in one sweep for each digit. Elements are compared as unsigned keys, a digit of eight bits at a
// time.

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
// position. Rows that are too few to fill the GPU are cut into parts, whose winners a second launch chooses among.
template <typename T, typename Key, int Threads>
struct SelectFirst {
  const T* elements;
  const I64* origins;  // In a second launch, these are the elements' positions in the whole row.
  I64* output;
  T* winners;  // In a first launch, this gets the elements at those positions.
  I64 row_length, parts, kept, descending;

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
    const I64 part = blockIdx.x % parts;
    const I64 first = part * row_length / parts;
    const I64 length = (part + 1) * row_length / parts - first;
    const T* row = elements + blockIdx.x / parts * row_length + first;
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
    output[blockIdx.x * kept + rank] = origins != nullptr ? origins[blockIdx.x * length + position] : first + position;
    if (winners != nullptr) winners[blockIdx.x * kept + rank] = row[position];
  }
};

template <typename Key>
NDG_INLINE U32 digit_of(Key key, int bit) {
  return U32(key >> bit) % kDigits;
}

// A block holds a tile in registers, and orders it by one digit. Each warp has a stretch of the tile, whose elements
// go to its lanes in turn.
template <typename Key, int Threads, int Items>
struct Tile {
  static constexpr int kWarps = Threads / kWarp;
  static constexpr int kLength = Threads * Items;
  static constexpr int kOwnDigits = kDigits / Threads;  // A thread looks after so many neighbouring digits.

  struct Shared {
    int counts[kWarps][kDigits];
    union {
      Key keys[kLength];
      U32 positions[kLength];
    };
  };

  static __device__ int slot_of(int item) { return (own_warp() * Items + item) * kWarp + own_lane(); }

  static __device__ int sum_before_thread(int value) {
    __shared__ int of_warps[kWarps];
    int sum = sum_through_lane(value);
    if constexpr (kWarps > 1) {
      __syncthreads();
      if (own_lane() == kWarp - 1) of_warps[own_warp()] = sum;
      __syncthreads();
      UNROLLED for (int warp = 0; warp < kWarps - 1; ++warp) sum += warp < own_warp() ? of_warps[warp] : 0;
    }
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

  // Counts the digits, and gives each key its rank among the warp's keys of that digit.
  __device__ void count(int bit) {
    int* own = shared.counts[own_warp()];
    UNROLLED for (int digit = own_lane(); digit < kDigits; digit += kWarp) own[digit] = 0;
    __syncwarp();
    UNROLLED for (int item = 0; item < Items; ++item) {
      const U32 digit = digit_of(keys[item], bit);
      const unsigned peers = lanes_with(digit);
      const int earlier = __popc(peers & ((1U << own_lane()) - 1));
      slots[item] = own[digit] + earlier;
      __syncwarp();
      if (earlier == 0) own[digit] = slots[item] + __popc(peers);
      __syncwarp();
    }
    __syncthreads();
    own_count = 0;
    UNROLLED for (int i = 0; i < kOwnDigits; ++i) {
      UNROLLED for (int warp = 0; warp < kWarps; ++warp) own_count += shared.counts[warp][threadIdx.x * kOwnDigits + i];
    }
  }

  // Puts the keys in order in shared memory. Returns the slot at which this thread's digits start.
  __device__ int order_keys(int bit) {
    const int first = sum_before_thread(own_count);
    int start = first;
    UNROLLED for (int i = 0; i < kOwnDigits; ++i) {
      UNROLLED for (int warp = 0; warp < kWarps; ++warp) {
        int& entry = shared.counts[warp][threadIdx.x * kOwnDigits + i];
        const int count = entry;
        entry = start;
        start += count;
      }
    }
    __syncthreads();
    UNROLLED for (int item = 0; item < Items; ++item) {
      slots[item] += shared.counts[own_warp()][digit_of(keys[item], bit)];
      shared.keys[slots[item]] = keys[item];
    }
    __syncthreads();
    return first;
  }

  // The positions take the keys' place.
  __device__ void order_positions(const U32 (&positions)[Items]) {
    __syncthreads();
    UNROLLED for (int item = 0; item < Items; ++item) shared.positions[slots[item]] = positions[item];
    __syncthreads();
  }

  Shared& shared;
  Key keys[Items];  // Those past the row's end are the highest key, and so stay last.
  int slots[Items];
  int own_count;
};

// A block sorts a row that fits in one tile.
template <typename T, typename Key, int Threads, int Items>
struct SortInBlock {
  const T* elements;
  I64* output;
  I64 length, kept, descending, first_bit, end_bit;

  __device__ void run() const {
    using Row = Tile<Key, Threads, Items>;
    __shared__ typename Row::Shared shared;
    Row row{shared};
    U32 positions[Items];
    UNROLLED for (int item = 0; item < Items; ++item) {
      positions[item] = Row::slot_of(item);
      row.keys[item] =
          positions[item] < length ? key_of<Key>(elements[blockIdx.x * length + positions[item]], descending) : ~Key{0};
    }
    for (int bit = int(first_bit); bit < end_bit; bit += 8) {
      row.count(bit);
      row.order_keys(bit);
      UNROLLED for (int item = 0; item < Items; ++item) row.keys[item] = shared.keys[Row::slot_of(item)];
      row.order_positions(positions);
      UNROLLED for (int item = 0; item < Items; ++item) positions[item] = shared.positions[Row::slot_of(item)];
    }
    UNROLLED for (int item = 0; item < Items; ++item) {
      if (Row::slot_of(item) < kept) output[blockIdx.x * kept + Row::slot_of(item)] = positions[item];
    }
  }
};

// This counts each row's digits for all the sweeps at once. A block takes every `parts`th stretch of a row.
template <typename T, typename Key>
struct CountDigits {
  const T* elements;
  int* counts;  // [rows, sweeps, digits], which start as zeros.
  I64 length, parts, descending, first_bit, sweeps;

  static constexpr int kItems = 8;

  __device__ void run() const {
    __shared__ int own[sizeof(Key)][kDigits];
    UNROLLED for (int sweep = 0; sweep < sizeof(Key); ++sweep) own[sweep][threadIdx.x] = 0;
    __syncthreads();
    const I64 row = blockIdx.x / U32(parts);
    for (I64 at = blockIdx.x % U32(parts) * kItems * kBlock + threadIdx.x; at < length; at += parts * kItems * kBlock) {
      T x[kItems];
      UNROLLED for (int item = 0; item < kItems; ++item) {
        x[item] = at + item * kBlock < length ? elements[row * length + at + item * kBlock] : T(0);
      }
      UNROLLED for (int item = 0; item < kItems; ++item) {
        const Key key = key_of<Key>(x[item], descending) >> first_bit;
        UNROLLED for (int sweep = 0; sweep < sizeof(Key); ++sweep) {
          if (sweep < sweeps && at + item * kBlock < length) atomicAdd(&own[sweep][digit_of(key, 8 * sweep)], 1);
        }
      }
    }
    __syncthreads();
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      const int count = own[sweep][threadIdx.x];
      if (count > 0) atomicAdd(&counts[(row * sweeps + sweep) * kDigits + threadIdx.x], count);
    }
  }
};

// One sweep of the radix sort moves every key by one digit, with a block for each tile of a row. A tile learns how many
// of each digit come before it by decoupled look-back. The first sweep reads `elements`, and the last writes `output`.
template <typename T, typename Key, int Items>
struct Sweep {
  const T* elements;
  const Key* from_keys;
  const U32* from_positions;
  Key* to_keys;
  U32* to_positions;
  I64* output;
  const int* counts;  // The rows' are `counts_stride` apart.
  U32* tickets;
  volatile U32* progress;  // [rows, tiles, digits], which start as zeros.
  I64 counts_stride, length, tiles, kept, descending, bit;

  using Part = Tile<Key, kBlock, Items>;
  static constexpr int kBlocksOnSm = sizeof(Key) == 4 ? 3 : 2;
  // A tile's progress is first kOwn plus its own count of a digit, and then kWhole plus the row's count through it.
  static constexpr U32 kOwn = 1;
  static constexpr U32 kWhole = 2 * Part::kLength;

  // Several tiles are read at once, as each read takes a trip to the L2 cache.
  static __device__ int count_before(const volatile U32* own, int tile) {
    constexpr int kAtOnce = 4;
    int count = 0;
    for (int back = 1; back <= tile; back += kAtOnce) {
      U32 seen[kAtOnce];
      UNROLLED for (int i = 0; i < kAtOnce; ++i) seen[i] = back + i <= tile ? own[-(back + i) * kDigits] : kWhole;
      UNROLLED for (int i = 0; i < kAtOnce; ++i) {
        while (seen[i] == 0) seen[i] = own[-(back + i) * kDigits];
        if (seen[i] >= kWhole) return count + int(seen[i] - kWhole);
        count += int(seen[i] - kOwn);
      }
    }
    return count;
  }

  __device__ void run() const {
    __shared__ typename Part::Shared shared;
    __shared__ int shifts[kDigits];
    const U32 turn = take_ticket(tickets);
    const I64 row = turn / U32(tiles);
    const int tile = turn % U32(tiles);
    const I64 start = row * length + tile * Part::kLength;
    const int present = int(length) - tile * Part::kLength;
    Part part{shared};
    if (elements != nullptr) {
      T x[Items];
      UNROLLED for (int i = 0; i < Items; ++i) x[i] =
          Part::slot_of(i) < present ? elements[start + Part::slot_of(i)] : 0;
      UNROLLED for (int i = 0; i < Items; ++i) {
        part.keys[i] = Part::slot_of(i) < present ? key_of<Key>(x[i], descending) : ~Key{0};
      }
    } else {
      UNROLLED for (int i = 0; i < Items; ++i) {
        part.keys[i] = Part::slot_of(i) < present ? from_keys[start + Part::slot_of(i)] : ~Key{0};
      }
    }
    const int in_row = Part::sum_before_thread(counts[row * counts_stride + threadIdx.x]);
    part.count(int(bit));
    volatile U32* own = progress + I64{turn} * kDigits + threadIdx.x;
    *own = kOwn + part.own_count;
    const int in_tile = part.order_keys(int(bit));

    U32 positions[Items];
    UNROLLED for (int i = 0; i < Items; ++i) {
      const bool is_stored = elements == nullptr && Part::slot_of(i) < present;
      positions[i] = is_stored ? from_positions[start + Part::slot_of(i)] : tile * Part::kLength + Part::slot_of(i);
    }
    const int before = count_before(own, tile);
    *own = kWhole + before + part.own_count;
    shifts[threadIdx.x] = in_row + before - in_tile;
    __syncthreads();

    int ranks[Items];
    UNROLLED for (int i = 0; i < Items; ++i) {
      const int slot = i * kBlock + threadIdx.x;
      const Key key = shared.keys[slot];
      ranks[i] = slot < present ? shifts[digit_of(key, int(bit))] + slot : -1;
      if (output == nullptr && ranks[i] >= 0) to_keys[row * length + ranks[i]] = key;
    }
    part.order_positions(positions);
    UNROLLED for (int i = 0; i < Items; ++i) {
      const U32 position = shared.positions[i * kBlock + threadIdx.x];
      if (ranks[i] < 0) continue;
      if (output == nullptr) {
        to_positions[row * length + ranks[i]] = position;
      } else if (ranks[i] < kept) {
        output[row * kept + ranks[i]] = position;
      }
    }
  }
};
