// The tiles of flash attention in shared memory, and its two kinds of product on the tensor cores.
//
// A block owns some rows of the scores, 16 for each warp, and goes along them a tile of columns at a time. Scores and
// totals stay in registers, as the fragments that instructions.cuh describes.

constexpr int kRowsInWarp = 16;

NDG_INLINE int own_row() { return own_warp() * kRowsInWarp + own_lane() / 4; }
NDG_INLINE int own_column() { return own_lane() % 4 * 2; }

// Calls visit(element, half, column) for each of a lane's elements. They are in its own row and, for the second half,
// in the row 8 below. The column is counted from the lane's own.
template <int Groups, typename Visit>
NDG_INLINE void for_each_element(F32 (&fragments)[Groups][4], const Visit& visit) {
  UNROLLED for (int group = 0; group < Groups; ++group) {
    UNROLLED for (int i = 0; i < 4; ++i) visit(fragments[group][i], i / 2, group * 8 + i % 2);
  }
}

// A tile is cut into panels that are 128 bytes wide. The eight chunks of a row are swizzled, as wgmma expects, which
// also puts those of neighbouring rows in different banks.
template <typename T, int Rows, int Features>
struct alignas(1024) Tile {
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kChunks = Features / kChunk;
  static constexpr int kPanels = (kChunks + 7) / 8;
  static constexpr int kSteps = (kChunks + 1) / 2;  // One instruction goes two chunks deep.

  Pack<T, kChunk> panels[kPanels][Rows][8];

  NDG_INLINE auto& chunk(int row, int index) { return panels[index / 8][row][index % 8 ^ row % 8]; }
  NDG_INLINE T& element(int row, int column) { return chunk(row, column / kChunk).lane[column % kChunk]; }

  // What lies past `count` rows, or past the features, is filled with zeros.
  template <int Threads>
  NDG_INLINE void start_loading(const T* first, I64 row_step, int count) {
    const U32 row = threadIdx.x / 8, index = threadIdx.x % 8;
    const T* from = first + row * row_step + index * kChunk;
    UNROLLED for (U32 down = 0; down < Rows; down += Threads / 8) {
      UNROLLED for (int panel = 0; panel < kPanels; ++panel) {
        if (down + Threads / 8 <= Rows || row + down < Rows) {
          start_copy(&panels[panel][row + down][index ^ (row + down) % 8], from + panel * 8 * kChunk,
                     int(row + down) < count && panel * 8 + index < kChunks);
        }
      }
      from += Threads / 8 * row_step;
    }
  }

  // The totals pass through the tile, so that they leave in whole chunks. No warp may still be reading it.
  template <int Groups>
  NDG_INLINE void store(const F32 (&totals)[Groups][4], T* first, I64 row_step, int count) {
    UNROLLED for (int group = 0; group < Features / 8; ++group) {
      UNROLLED for (int half = 0; half < 2; ++half) {
        T* pair = &element(own_row() + 8 * half, group * 8 + own_column());
        const F32 low = totals[group][2 * half], high = totals[group][2 * half + 1];
        if constexpr (kIsSame<T, F32>) {
          *reinterpret_cast<Pack<F32, 2>*>(pair) = {low, high};
        } else {
          *reinterpret_cast<U32*>(pair) = pair_of<T>(low, high);
        }
      }
    }
    __syncwarp();
    UNROLLED for (int down = 0; down < kRowsInWarp; down += kWarp / 8) {
      const int row = own_warp() * kRowsInWarp + down + own_lane() / 8;
      UNROLLED for (int panel = 0; panel < kPanels; ++panel) {
        const int index = panel * 8 + own_lane() % 8;
        if (row < count && index < kChunks)
          reinterpret_cast<uint4*>(first + row * row_step)[index] = reinterpret_cast<uint4&>(chunk(row, index));
      }
    }
  }
};

template <typename Layout>
NDG_INLINE Layout& shared_memory() {
  extern __shared__ __align__(1024) U8 block_bytes[];
  return *reinterpret_cast<Layout*>(block_bytes);
}

// Waits until the whole block has the tiles that it has started to load, but for the latest few.
template <int Pending>
NDG_INLINE void finish_loading() {
  wait_for_copies<Pending>();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

// The products below have one interface:
// - start_dots(scores, own, tile) finds the dot products of the block's own rows with those of a tile;
// - start_mixing(totals, weights, tile) adds the tile's rows, so weighted, to the totals;
// - finish<Later>(results) waits for a product, after which this many others were started.

// Gives the four squares of a step that are the left operand of mma.sync, or two right ones.
template <typename OwnTile>
NDG_INLINE void load_left(U32 (&to)[4], OwnTile& tile, int step) {
  load_squares<false>(to, &tile.chunk(own_warp() * kRowsInWarp + own_lane() % 16, 2 * step + own_lane() / 16));
}

template <typename OtherTile>
NDG_INLINE void load_right(U32 (&to)[4], OtherTile& tile, int group, int step) {
  load_squares<false>(to, &tile.chunk(group * 8 + own_lane() / 16 * 8 + own_lane() % 8, 2 * step + own_lane() / 8 % 2));
}

template <typename T, int Groups>
NDG_INLINE void round_weights(U32 (&to)[4], const F32 (&weights)[Groups][4], int step) {
  UNROLLED for (int i = 0; i < 4; ++i) to[i] =
      pair_of<T>(weights[2 * step + i / 2][i % 2 * 2], weights[2 * step + i / 2][i % 2 * 2 + 1]);
}

// These are for half types, by mma.sync.
template <typename T>
struct WarpProducts {
  static constexpr int kGroupsAtOnce = 2;

  template <int Groups, typename OwnTile, typename OtherTile>
  static NDG_INLINE void start_dots(F32 (&scores)[Groups][4], OwnTile& own, OtherTile& tile) {
    for_each_element(scores, [](F32& score, int, int) { score = 0; });
    UNROLLED for (int step = 0; step < OwnTile::kSteps; ++step) {
      U32 a[4], b[4];
      load_left(a, own, step);
      UNROLLED for (int group = 0; group < Groups; group += 2) {
        load_right(b, tile, group, step);
        multiply_add<T>(scores[group], a, b[0], b[1]);
        multiply_add<T>(scores[group + 1], a, b[2], b[3]);
      }
    }
  }

  template <int Groups, int WeightGroups, typename OtherTile>
  static NDG_INLINE void start_mixing(F32 (&totals)[Groups][4], const F32 (&weights)[WeightGroups][4],
                                      OtherTile& tile) {
    UNROLLED for (int step = 0; step < WeightGroups / 2; ++step) {
      U32 a[4], b[4];
      round_weights<T>(a, weights, step);
      UNROLLED for (int group = 0; group < Groups; group += 2) {
        load_squares<true>(b, &tile.chunk(step * 16 + own_lane() % 16, group + own_lane() / 16));
        multiply_add<T>(totals[group], a, b[0], b[1]);
        multiply_add<T>(totals[group + 1], a, b[2], b[3]);
      }
    }
  }

  template <int Later, typename Results>
  static NDG_INLINE void finish(Results&) {}
};

// These keep the accuracy of float32 with three TF32 products (3xTF32): that of the operands' leading bits, and two
// corrections for what those leave out. The tensor cores round their sums towards zero, so no sum there is long.
struct SplitProducts {
  static constexpr int kGroupsAtOnce = 1;
  static constexpr U32 kLeadingBits = 0xFFFFE000;

  // The left operand is rounded, so that the product of the two rests, which is left out, has no bias.
  struct Left {
    U32 leading[4], rest[4];

    NDG_INLINE void set(int i, F32 x) {
      constexpr F32 kMaxRounded = 3.4e38F;
      leading[i] = (__float_as_uint(x) + (fabsf(x) < kMaxRounded ? 0x1000 : 0)) & kLeadingBits;
      rest[i] = __float_as_uint(x - __uint_as_float(leading[i]));
    }
  };

  struct Sum {
    F32 leading[4] = {}, corrections[4] = {};

    static NDG_INLINE void multiply_add(F32 (&totals)[4], const U32 (&a)[4], U32 b0, U32 b1) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
          "{%0, %1, %2, %3};"
          : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    }

    NDG_INLINE void add(const Left& a, U32 b0, U32 b1) {
      const auto rest_of = [](U32 b) {
        return __float_as_uint(__uint_as_float(b) - __uint_as_float(b & kLeadingBits));
      };
      multiply_add(corrections, a.rest, b0, b1);
      multiply_add(leading, a.leading, b0, b1);
      multiply_add(corrections, a.leading, rest_of(b0), rest_of(b1));
    }

    // The rest of an infinity is NaN, and the leading product then says all.
    NDG_INLINE F32 total(int i) const {
      return corrections[i] == corrections[i] ? leading[i] + corrections[i] : leading[i];
    }
  };

  template <int Groups, typename OwnTile, typename OtherTile>
  static NDG_INLINE void start_dots(F32 (&scores)[Groups][4], OwnTile& own, OtherTile& tile) {
    Sum sums[Groups];
    _Pragma("unroll 4") for (int step = 0; step < OwnTile::kSteps; ++step) {
      U32 b[4];
      Left a;
      load_left(b, own, step);
      UNROLLED for (int i = 0; i < 4; ++i) a.set(i, __uint_as_float(b[i]));
      UNROLLED for (int group = 0; group < Groups; group += 2) {
        load_right(b, tile, group, step);
        sums[group].add(a, b[0], b[1]);
        sums[group + 1].add(a, b[2], b[3]);
      }
    }
    for_each_element(scores,
                     [&](F32& score, int half, int column) { score = sums[column / 8].total(2 * half + column % 2); });
  }

  // The instruction wants a lane's two weights four columns apart. They are neighbours, so the rows follow suit.
  template <int Groups, int WeightGroups, typename OtherTile>
  static NDG_INLINE void start_mixing(F32 (&totals)[Groups][4], const F32 (&weights)[WeightGroups][4],
                                      OtherTile& tile) {
    Left a[WeightGroups];
    UNROLLED for (int step = 0; step < WeightGroups; ++step) {
      UNROLLED for (int i = 0; i < 4; ++i) a[step].set(i, weights[step][i % 2 * 2 + i / 2]);
    }
    UNROLLED for (int group = 0; group < Groups; ++group) {
      const F32* upper = &tile.element(own_column(), group * 8 + own_lane() / 4);
      const F32* lower = &tile.element(own_column() + 1, group * 8 + own_lane() / 4);
      constexpr int kStep = 8 * sizeof(tile.panels[0][0]) / sizeof(F32);
      Sum sum;
      UNROLLED for (int step = 0; step < WeightGroups; ++step)
          sum.add(a[step], __float_as_uint(upper[step * kStep]), __float_as_uint(lower[step * kStep]));
      UNROLLED for (int i = 0; i < 4; ++i) totals[group][i] += sum.total(i);
    }
  }

  template <int Later, typename Results>
  static NDG_INLINE void finish(Results&) {}
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// These are for half types on Hopper. With wgmma, four warps multiply 64 rows by 64 or 128 columns while they do other
// work.
template <typename T>
struct WarpgroupProducts {
  static constexpr int kGroupsAtOnce = 8;

  // A descriptor has an address, the distance between runs of eight rows, and the swizzle. It counts in chunks.
  static NDG_INLINE U64 describe(const void* panel, U32 chunks) {
    constexpr U64 kEightRows = 64;
    return U64{1} << 62 | kEightRows << 32 | U32((kEightRows << 16 | shared_address(panel) / 16) + chunks);
  }

  // clang-format off
#define NAMES_64 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
                 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_128 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
                  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GROUP(i) "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i][2]), "+f"(d[i][3])
#define GROUPS_64 GROUP(0), GROUP(1), GROUP(2), GROUP(3), GROUP(4), GROUP(5), GROUP(6), GROUP(7)
#define GROUPS_128 GROUPS_64, GROUP(8), GROUP(9), GROUP(10), GROUP(11), GROUP(12), GROUP(13), GROUP(14), GROUP(15)
#define WGMMA_IN(type, n, operands, ...)                                                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" NAMES_##n "}, " operands ";" \
               : GROUPS_##n : __VA_ARGS__ : "memory")
#define WGMMA(...) if constexpr (kIsSame<T, F16>) WGMMA_IN("f16", __VA_ARGS__); else WGMMA_IN("bf16", __VA_ARGS__)
  // clang-format on

  template <bool Adds>
  static NDG_INLINE void multiply(F32 (&d)[8][4], U64 a, U64 b) {
    WGMMA(64, "%32, %33, %34, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int(Adds)));
  }

  template <bool Adds>
  static NDG_INLINE void multiply(F32 (&d)[16][4], U64 a, U64 b) {
    WGMMA(128, "%64, %65, %66, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int(Adds)));
  }

  // The right operand is one panel, transposed.
  static NDG_INLINE void mix(F32 (*d)[4], const U32 (&a)[4], U64 b) {
    WGMMA(64, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
  }

  static NDG_INLINE void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  static NDG_INLINE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

  // Keeps the compiler from moving the work on these registers past the instructions around.
  template <typename Results>
  static NDG_INLINE void pin(Results& results) {
    for_each_element(results, [](F32& result, int, int) { asm volatile("" : "+f"(result)::"memory"); });
  }

  template <typename Scores, typename OwnTile, typename OtherTile>
  static NDG_INLINE void start_dots(Scores& scores, OwnTile& own, OtherTile& tile) {
    const int first_row = __shfl_sync(kWholeWarp, own_warp() / 4 * 64, 0);
    begin();
    UNROLLED for (int step = 0; step < OwnTile::kSteps; ++step) {
      const U64 a = describe(own.panels[0][first_row], step / 4 * sizeof(own.panels[0]) / 16 + step % 4 * 2);
      const U64 b = describe(tile.panels, step / 4 * sizeof(tile.panels[0]) / 16 + step % 4 * 2);
      step == 0 ? multiply<false>(scores, a, b) : multiply<true>(scores, a, b);
    }
    commit();
  }

  template <int Groups, int WeightGroups, typename OtherTile>
  static NDG_INLINE void start_mixing(F32 (&totals)[Groups][4], const F32 (&weights)[WeightGroups][4],
                                      OtherTile& tile) {
    U32 a[WeightGroups / 2][4];
    UNROLLED for (int step = 0; step < WeightGroups / 2; ++step) {
      round_weights<T>(a[step], weights, step);
      UNROLLED for (U32& pair : a[step]) asm volatile("" : "+r"(pair)::"memory");
    }
    pin(totals);
    begin();
    UNROLLED for (int step = 0; step < WeightGroups / 2; ++step) {
      UNROLLED for (int panel = 0; panel < Groups / 8; ++panel)
          mix(totals + 8 * panel, a[step], describe(tile.panels, panel * sizeof(tile.panels[0]) / 16 + step * 16 * 8));
    }
    commit();
  }

  template <int Later, typename Results>
  static NDG_INLINE void finish(Results& results) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Later) : "memory");
    pin(results);
  }
};
#endif

template <typename T, int Rows, int Columns>
NDG_INLINE auto best_products() {
  if constexpr (kIsSame<T, F32>) return SplitProducts();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  else if constexpr (Rows % 64 == 0 && Columns % 64 == 0)
    return WarpgroupProducts<T>();
#endif
  else
    return WarpProducts<T>();
}

template <typename Products, int Features>
using TotalsOf =
    F32[(Features / 8 + Products::kGroupsAtOnce - 1) / Products::kGroupsAtOnce * Products::kGroupsAtOnce][4];
