// Every JIT-compiled formula kernel is built from these parts: vectorised loads and stores, a tiled transpose, and a
// tree reduction by warp shuffles and shared memory. The scalar headers come before this file, and so do the kernel's
// constants, which kernel_source.cpp prints from a KernelPlan.

#define UNROLLED _Pragma("unroll")
#define EACH_LANE UNROLLED for (int l = 0; l < kLanes; ++l)
#define EACH_ROW_LANE UNROLLED for (int l = 0; l < kRowLanes; ++l)

// engine.cpp packs this. The loops are the kept ones and then the reduced ones, each from fastest to slowest.
struct Arguments {
  char* data[kOperands];
  struct {
    I64 size;
    I64 trips;  // The loop that a thread's lanes lie along has fewer trips than its size.
    I64 stride[kOperands];
  } loop[kKeptLoops + kReducedLoops];
  I64 kept_trips;
  I64 reduced_trips;
  U64 seed;
  U64 draw;
  U64* partials;
  I64 chunks;
  I64 team_bits;
  union {
    I64 pass;
    I64 teams;  // A kernel that leaves partial sums has one pass, and takes this instead.
  };
  U64 parameter[kParameters + 1];
};

// A batched kernel takes this. Each part is a set of vectors, and has the blocks up to the next part's first.
struct Batch {
  static constexpr int kParts = 64;

  Arguments shared;
  struct {
    char* data[kOperands];
    I64 count;
    I64 first_block;  // It is past the grid if the part is unused.
  } parts[kParts];

  NDG_INLINE int own_part() const {
    int own = 0;
    UNROLLED for (int step = kParts / 2; step > 0; step /= 2) {
      if (parts[own + step].first_block <= blockIdx.x) own += step;
    }
    return own;
  }

  NDG_INLINE Arguments arguments_of(int part) const {
    Arguments a = shared;
    UNROLLED for (int i = 0; i < kOperands; ++i) a.data[i] = parts[part].data[i];
    a.loop[0].size = parts[part].count;
    a.loop[0].trips = a.kept_trips = (parts[part].count + kLanes - 1) / kLanes;
    return a;
  }
};

enum class Access { Uniform, Vector, Strided };

// Rounds x as a store of that type would.
template <typename Stored, typename T>
NDG_INLINE auto rounded(T x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSame<Stored, BF16> && kIsSame<T, F32>) {
    U32 bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x), "f"(0.0F));
    return from_bits<F32>(bits);
  }
#endif
  return widen(narrow<Stored>(x));
}

// A Cursor is a thread's position in the loops.
struct Cursor {
  Index offset[kOperands] = {};
  int valid = kLanes;  // This many of the thread's lanes are inside the loops.

  NDG_INLINE void advance(const Arguments& a, int loop, Index steps) {
    UNROLLED for (int i = 0; i < kOperands; ++i) offset[i] += steps * Index(a.loop[loop].stride[i]);
  }

  template <int First, int End>
  NDG_INLINE Cursor seek(const Arguments& a, Unsigned trip, bool inside = true) const {
    Cursor cursor = *this;
    UNROLLED for (int loop = First; loop < End; ++loop) {
      const auto trips = Unsigned(a.loop[loop].trips);
      const Index steps = Index(loop + 1 == End ? trip : trip % trips) * (loop == kLaneLoop ? kLanes : 1);
      trip /= trips;
      cursor.advance(a, loop, steps);
      if (kRagged && loop == kLaneLoop) cursor.valid = minimum<Index>(cursor.valid, Index(a.loop[loop].size) - steps);
    }
    if (!inside) cursor.valid = 0;
    return cursor;
  }

  NDG_INLINE Cursor seek_kept(const Arguments& a, Unsigned trip) const {
    return seek<0, kKeptLoops>(a, trip, trip < Unsigned(a.kept_trips));
  }

  NDG_INLINE Cursor seek_reduced(const Arguments& a, Unsigned trip) const {
    return seek<kKeptLoops, kKeptLoops + kReducedLoops>(a, trip, trip < Unsigned(a.reduced_trips));
  }

  NDG_INLINE bool has_lane(int lane) const { return kRagged ? lane < valid : valid > 0; }
  NDG_INLINE bool is_whole() const { return has_lane(kLanes - 1); }
};

// Finds the element at (across, down) in this block's tile of the first two loops.
NDG_INLINE Cursor cursor_in_tile(const Arguments& a, int across, int down) {
  const Unsigned columns = Unsigned(a.loop[0].trips);
  const Unsigned rows = Unsigned(a.loop[kKeptLoops > 1].trips);
  const Index x = blockIdx.x % columns * kTile + across;
  const Index y = blockIdx.x / columns % rows * kTile + down;
  const bool inside = x < Index(a.loop[0].size) && y < Index(a.loop[kKeptLoops > 1].size);
  Cursor cursor = Cursor().seek<2, kKeptLoops>(a, blockIdx.x / columns / rows, inside);
  cursor.advance(a, 0, x);
  cursor.advance(a, kKeptLoops > 1, y);
  return cursor;
}

// A thread of a map with invariants stays in its place along the first loop, and steps down the second.
NDG_INLINE Cursor cursor_in_column(const Arguments& a, Index steps) {
  const Unsigned trip = Unsigned(blockIdx.x) * kBlock + threadIdx.x;
  const Index down = steps * Index(a.loop[kKeptLoops > 1].trips);
  Cursor cursor = Cursor().seek_kept(a, trip);
  cursor.advance(a, kKeptLoops > 1, down);
  if (Index(trip / Unsigned(a.loop[0].trips)) + down >= Index(a.loop[kKeptLoops > 1].size)) cursor.valid = 0;
  return cursor;
}

template <typename Stored>
struct Pack {
  Stored lane[kLanes];
};

// Word gives a built-in type of each size, which one instruction can move. An invariant's lanes may take several.
template <int Bytes>
struct Word {
  struct Type {
    uint4 parts[Bytes / 16];
  };
};
template <>
struct Word<1> {
  using Type = U8;
};
template <>
struct Word<2> {
  using Type = U16;
};
template <>
struct Word<4> {
  using Type = U32;
};
template <>
struct Word<8> {
  using Type = uint2;
};
template <>
struct Word<16> {
  using Type = uint4;
};

template <Access How, typename Stored, typename T>
NDG_INLINE void load(T (&to)[kLanes], const Arguments& a, const Cursor& at, int operand) {
  const Stored* from = reinterpret_cast<const Stored*>(a.data[operand]) + at.offset[operand];
  if constexpr (How == Access::Vector) {
    if (!kRagged || at.is_whole()) {
      using Whole = typename Word<sizeof(Pack<Stored>)>::Type;
      const auto pack = from_bits<Pack<Stored>>(at.is_whole() ? *reinterpret_cast<const Whole*>(from) : Whole{});
      EACH_LANE to[l] = widen(pack.lane[l]);
      return;
    }
  }
  const Index stride = Index(a.loop[kLaneLoop].stride[operand]);
  EACH_LANE to[l] = How == Access::Uniform && l > 0 ? to[0] : at.has_lane(l) ? widen(from[l * stride]) : T(0);
}

template <typename Stored, typename T, int Lanes>
NDG_INLINE Pack<Stored> narrow_lanes(const T (&from)[Lanes]) {
#if __CUDA_ARCH__ >= 890
  // Saturation differs from a cast only where it gives the largest code, and 2 more carries that into a byte's top bit.
  if constexpr (kIsSame<Stored, F8E4M3> && kIsSame<T, F32> && Lanes % 4 == 0) {
    struct {
      U32 words[Lanes / 4];
    } codes;
    U32 carries = 0;
    UNROLLED for (int i = 0; i < Lanes / 4; ++i) {
      codes.words[i] = saturated_e4m3_codes(from + 4 * i);
      carries |= (codes.words[i] & 0x7F7F7F7F) + 0x02020202;
    }
    if ((carries & 0x80808080) == 0) return from_bits<Pack<Stored>>(codes);
  }
#endif
  Pack<Stored> pack;
  EACH_LANE pack.lane[l] = narrow<Stored>(from[l]);
  return pack;
}

template <Access How, typename Stored, typename T, int Lanes>
NDG_INLINE void store(const T (&from)[Lanes], const Arguments& a, const Cursor& at, int operand) {
  Stored* to = reinterpret_cast<Stored*>(a.data[operand]) + at.offset[operand];
  if constexpr (How == Access::Vector && Lanes == kLanes) {
    if (at.is_whole()) {
      using Whole = typename Word<sizeof(Pack<Stored>)>::Type;
      *reinterpret_cast<Whole*>(to) = from_bits<Whole>(narrow_lanes<Stored>(from));
      return;
    }
  }
  UNROLLED for (int l = 0; l < Lanes; ++l) {
    if (at.has_lane(l)) to[l * Index(a.loop[kLaneLoop].stride[operand])] = narrow<Stored>(from[l]);
  }
}

// All the threads that store to a flag raise it, so their order does not matter.
template <typename Stored, typename T>
NDG_INLINE void raise_flag(const T (&from)[kLanes], const Arguments& a, const Cursor& at, int operand) {
  bool is_raised = false;
  EACH_LANE is_raised |= at.has_lane(l) && from[l] != 0;
  if (is_raised) *reinterpret_cast<Stored*>(a.data[operand]) = narrow<Stored>(T(1));
}

NDG_INLINE void load_position(I64 (&to)[kLanes], const Arguments& a, const Cursor& at, int operand) {
  EACH_LANE to[l] = I64(Unsigned(at.offset[operand])) + l * a.loop[kLaneLoop].stride[operand];
}

// The lanes' positions must be consecutive from a multiple of four, so that they share their Philox blocks.
template <auto ValueIn>
NDG_INLINE void draw_lanes(F32 (&to)[kLanes], const auto& key, I64 first) {
  EACH_LANE to[l] = ValueIn(random_block(key, (first >> 2) + l / 4), l % 4);
}

// A team shares a row. Its threads' numbers differ only in the bits from kTeamLow up to team_high.
NDG_INLINE int team_high(const Arguments& a) { return kHasFixedTeam ? kMaxTeamHigh : 1 << int(a.team_bits); }
NDG_INLINE int members(const Arguments& a) { return team_high(a) / kTeamLow; }
NDG_INLINE int team_member(const Arguments& a) { return (threadIdx.x & team_high(a) - 1) / kTeamLow; }
NDG_INLINE Unsigned team_number(const Arguments& a) {
  const int bits = kHasFixedTeam ? __ffs(kMaxTeamHigh) - 1 : int(a.team_bits);
  return (Unsigned(blockIdx.x) * (kBlock >> bits) + (threadIdx.x >> bits)) * kTeamLow + threadIdx.x % kTeamLow;
}

template <auto Combine, auto CombineLanes, typename Total, typename T>
NDG_INLINE void fold(Total (&totals)[kRowLanes], const T (&values)[kLanes], const Cursor& at) {
  if constexpr (kRowLanes == kLanes) {
    EACH_LANE if (at.has_lane(l)) totals[l] = Combine(totals[l], Total(values[l]));
  } else {
    // The lanes are combined in pairs, so that the sum of equal ones is exact.
    T lanes[kLanes];
    EACH_LANE lanes[l] = values[l];
    UNROLLED for (int apart = 1; apart < kLanes; apart *= 2) {
      UNROLLED for (int l = 0; l + apart < kLanes; l += 2 * apart) {
        if (!kRagged || at.has_lane(l + apart)) lanes[l] = CombineLanes(lanes[l], lanes[l + apart]);
      }
    }
    if (at.has_lane(0)) totals[0] = Combine(totals[0], Total(lanes[0]));
  }
}

// Leaves the team's total with each member, by a butterfly all-reduce. Every thread of the block must call this.
template <auto Combine, typename Total>
NDG_INLINE void share_totals(Total (&totals)[kRowLanes], const Arguments& a) {
  const auto exchange = [&](Total& total, int first_bit, int end_bit) {
    UNROLLED for (int bit = first_bit; bit < 32 && bit < kMaxTeamHigh; bit *= 2) {
      if (bit < end_bit) total = Combine(total, __shfl_xor_sync(~0U, total, bit));
    }
  };
  EACH_ROW_LANE exchange(totals[l], kTeamLow, team_high(a));
  const int warps = team_high(a) / 32;
  if (kMaxTeamHigh <= 32 || warps <= 1) return;
  const int first_warp = threadIdx.x / 32 & -warps;
  __shared__ Total of_warps[kBlock / 32][kRowLanes][kTeamLow];
  __syncthreads();
  if (threadIdx.x % 32 < kTeamLow) {
    EACH_ROW_LANE of_warps[threadIdx.x / 32][l][threadIdx.x % 32] = totals[l];
  }
  __syncthreads();
  auto* of_team = of_warps + first_warp;
  if constexpr (kTeamLow == 1) {
    EACH_ROW_LANE exchange(totals[l] = of_team[threadIdx.x & warps - 1][l][0], 1, warps);
  } else {
    // The team's threads share out the lanes, and leave each total in the place of its first warp.
    const int own = threadIdx.x % kTeamLow;
    for (int l = team_member(a); l < kRowLanes; l += members(a)) {
      Total total = of_team[0][l][own];
      UNROLLED for (int warp = 1; warp < kBlock / 32; ++warp) {
        if (warp < warps) total = Combine(total, of_team[warp][l][own]);
      }
      of_team[0][l][own] = total;
    }
    __syncthreads();
    EACH_ROW_LANE totals[l] = of_team[0][l][own];
  }
}

// When rows are few, each is cut into chunks, one for each blockIdx.y, and each pass is a launch of its own.
template <typename Total>
NDG_INLINE Total& partial_total(const Arguments& a, int reduction, I64 chunk, int lane) {
  const I64 cell = ((reduction * a.chunks + chunk) * kRowLanes + lane) * a.kept_trips + team_number(a);
  return *reinterpret_cast<Total*>(a.partials + cell);
}

template <typename Total>
NDG_INLINE void save_partial(const Total (&totals)[kRowLanes], const Arguments& a, const Cursor& row, int reduction) {
  if (team_member(a) != 0 || !row.has_lane(0)) return;
  EACH_ROW_LANE partial_total<Total>(a, reduction, blockIdx.y, l) = totals[l];
}

template <auto Combine, typename Total>
NDG_INLINE void fold_partials(Total (&totals)[kRowLanes], const Arguments& a, const Cursor& row, int reduction) {
  if (!row.has_lane(0)) return;
#pragma unroll 4
  for (int chunk = team_member(a); chunk < int(a.chunks); chunk += members(a)) {
    EACH_ROW_LANE totals[l] = Combine(totals[l], partial_total<Total>(a, reduction, chunk, l));
  }
}
