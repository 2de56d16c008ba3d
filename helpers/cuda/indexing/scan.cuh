// Prefix sums. Floats are summed in F64, in an order that the shape alone decides, so that every run gives the same
// bits.

// A thread takes a piece of a line of [outer, length, inner]. It writes the piece's total, or else its prefix sums.
template <typename T, typename Total, bool WritesTotals>
struct ScanPieces {
  const T* source;
  T* output;
  Total* totals;  // [outer, pieces, inner]. For the prefix sums it is what comes before each piece, or null.
  I64 outer, length, inner, pieces, piece_length, exclusive;

  static constexpr int kAhead = 8;

  __device__ void run() const {
    EACH_ITEM(I64, i, outer * pieces * inner) {
      const I64 first = i / inner % pieces * piece_length;
      const I64 count = minimum(piece_length, length - first);
      const I64 start = (i / inner / pieces * length + first) * inner + i % inner;
      Total total = !WritesTotals && totals != nullptr ? totals[i] : Total(0);
      for (I64 done = 0; done < count; done += kAhead) {
        T x[kAhead];
        UNROLLED for (int k = 0; k < kAhead; ++k) x[k] = done + k < count ? source[start + (done + k) * inner] : T(0);
        UNROLLED for (int k = 0; k < kAhead; ++k) {
          const Total next = add<Total>(total, x[k]);
          if (!WritesTotals && done + k < count) output[start + (done + k) * inner] = T(exclusive != 0 ? total : next);
          total = next;
        }
      }
      if constexpr (WritesTotals) totals[i] = total;
    }
  }
};

// A warp holds 32 * Items neighbouring elements, and each lane a run of them. Items is odd, so that the lanes' runs
// start in different banks of shared memory.
template <typename T, typename Total, int Items>
class WarpSpan {
 public:
  static constexpr int kLength = kWarp * Items;

  // `count` may be more than kLength, or less than 0.
  __device__ WarpSpan(const T* source, I64 count) : count_(int(minimum<I64>(maximum<I64>(count, 0), kLength))) {
    __shared__ T of_warps[kBlock / kWarp][kLength];
    staged_ = of_warps[own_warp()];
    T loaded[Items];
    UNROLLED for (int k = 0; k < Items; ++k) loaded[k] = striped(k) < count_ ? source[striped(k)] : T(0);
    UNROLLED for (int k = 0; k < Items; ++k) staged_[striped(k)] = loaded[k];
    __syncwarp();
    Total own = 0;
    UNROLLED for (int k = 0; k < Items; ++k) own = add<Total>(own, staged_[own_lane() * Items + k]);
    through_lane_ = sum_through_lane(own);
  }

  __device__ Total total() const { return __shfl_sync(kWholeWarp, through_lane_, kWarp - 1); }

  __device__ void write_sums(T* output, Total before, bool is_exclusive) const {
    const Total previous = __shfl_up_sync(kWholeWarp, through_lane_, 1);
    Total total = own_lane() > 0 ? add(before, previous) : before;
    UNROLLED for (int k = 0; k < Items; ++k) {
      T& element = staged_[own_lane() * Items + k];
      const Total next = add<Total>(total, element);
      element = T(is_exclusive ? total : next);
      total = next;
    }
    __syncwarp();
    UNROLLED for (int k = 0; k < Items; ++k) {
      if (striped(k) < count_) output[striped(k)] = staged_[striped(k)];
    }
  }

 private:
  static __device__ int striped(int k) { return k * kWarp + own_lane(); }

  int count_;
  T* staged_;
  Total through_lane_;
};

// A warp takes a whole row.
template <typename T, typename Total, int Items>
struct ScanShortRows {
  const T* source;
  T* output;
  I64 rows, length, exclusive;

  __device__ void run() const {
    using Span = WarpSpan<T, Total, Items>;
    EACH_ITEM(I64, i, rows * kWarp) {
      Total before = 0;
      for (I64 at = i / kWarp * length, end = at + length; at < end; at += Span::kLength) {
        const Span span(source + at, end - at);
        span.write_sums(output + at, before, exclusive != 0);
        before = add(before, span.total());
      }
    }
  }
};

// One block passes a total to others in two words, each with half of its bits and a flag, so that no fence is needed.
// The words start as zeros.
struct alignas(16) Mailbox {
  static constexpr U64 kFull = U64{1} << 32;
  volatile U64 words[2];

  template <typename Total>
  __device__ void post(Total total) {
    U64 bits = 0;
    memcpy(&bits, &total, sizeof total);
    words[0] = kFull | U32(bits);
    words[1] = kFull | bits >> 32;
  }

  template <typename Total>
  __device__ Total await() const {
    U64 low = 0, high = 0;
    do {
      low = words[0];
      high = words[1];
    } while ((low & high & kFull) == 0);
    const U64 bits = high << 32 | U32(low);
    Total total;
    memcpy(&total, &bits, sizeof total);
    return total;
  }
};

// This scans long rows in one pass, with a block for each tile. The usual decoupled look-back stops at whichever tile
// has finished, so its rounding varies. Here a tile always adds the totals of the earlier tiles in its group of kBlock,
// and those of the earlier groups.
template <typename T, typename Total, int Items>
struct ScanLongRows {
  const T* source;
  T* output;
  U32* tickets;        // This and the mailboxes are null if a row is one tile.
  Mailbox* mailboxes;  // [rows, tiles + groups]
  I64 length, tiles, groups, exclusive;

  static constexpr int kWarps = kBlock / kWarp;

  // Returns the sum over the block's warps, and that over those before this one.
  static __device__ Total sum_of_warps(Total of_warp, Total& before) {
    __shared__ Total of_warps[kWarps];
    __syncthreads();
    if (own_lane() == kWarp - 1) of_warps[own_warp()] = of_warp;
    __syncthreads();
    Total total = 0;
    UNROLLED for (int warp = 0; warp < kWarps; ++warp) {
      if (warp == own_warp()) before = total;
      total = add(total, of_warps[warp]);
    }
    return total;
  }

  static __device__ Total sum_of_threads(Total own) {
    Total unused;
    return sum_of_warps(sum_through_lane(own), unused);
  }

  __device__ Total look_back(I64 row, U32 tile, Total of_tile) const {
    Mailbox* of_tiles = mailboxes + row * (tiles + groups);
    Mailbox* of_groups = of_tiles + tiles;
    const U32 group = tile / kBlock;
    if (threadIdx.x == 0) of_tiles[tile].post(of_tile);
    Total own = threadIdx.x < tile % kBlock ? of_tiles[group * kBlock + threadIdx.x].await<Total>() : Total(0);
    if (tile % kBlock == kBlock - 1) {
      const Total of_group = add(sum_of_threads(own), of_tile);
      if (threadIdx.x == 0) of_groups[group].post(of_group);
    }
    for (U32 earlier = threadIdx.x; earlier < group; earlier += kBlock)
      own = add(own, of_groups[earlier].await<Total>());
    return sum_of_threads(own);
  }

  __device__ void run() const {
    using Span = WarpSpan<T, Total, Items>;
    const U32 turn = tickets != nullptr ? take_ticket(tickets) : blockIdx.x;
    const I64 row = turn / U32(tiles);
    const U32 tile = turn % U32(tiles);
    const I64 first = (I64{tile} * kWarps + own_warp()) * Span::kLength;
    const Span span(source + row * length + first, length - first);
    Total before = 0;
    const Total of_tile = sum_of_warps(span.total(), before);
    if (tickets != nullptr) before = add(look_back(row, tile, of_tile), before);
    span.write_sums(output + row * length + first, before, exclusive != 0);
  }
};
