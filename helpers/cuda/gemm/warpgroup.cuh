// These are Hopper's PTX instructions for a GEMM: mbarriers, the copy engine (TMA) and wgmma. They need sm_90a.

constexpr int kWarpgroup = 4 * kWarp;
// TMA lays a tile out in rows of this many bytes, swizzled in groups of 8 rows, and wgmma reads 32 of them at a time.
constexpr int kSwizzledRow = 128;
constexpr int kWgmmaBytes = 32;
constexpr int kWgmmaRows = 64;

struct alignas(64) TensorMap {
  U64 opaque[16];
};

// An mbarrier's phase ends once its arrivals have come, and the bytes that they announced.
struct Barrier {
  U32 address;

  NDG_INLINE void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  NDG_INLINE void arrive_and_expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  // Arrives at this barrier's twin in a block of the cluster.
  NDG_INLINE void arrive_in(int block) const {
    U32 twin;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(twin) : "r"(address), "r"(block));
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(twin) : "memory");
  }

  NDG_INLINE void wait(U32 parity) const {
    for (U32 has_ended = 0; has_ended == 0;) {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(has_ended)
                   : "r"(address), "r"(parity)
                   : "memory");
    }
  }
};

NDG_INLINE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// Unlike synchronize_cluster, this waits for no stores.
NDG_INLINE void meet_cluster() { asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory"); }

// It holds for one lane of the warp.
NDG_INLINE bool is_elected() {
  U32 elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; @p mov.u32 %0, 1; }" : "+r"(elected));
  return elected != 0;
}

NDG_INLINE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// These two start to copy a box of a tensor, with zeros for what lies outside it. The first coordinate runs fastest.
NDG_INLINE void start_box_copy(U32 to, const TensorMap& map, Barrier landed, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];"
      :
      : "r"(to), "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z)
      : "memory");
}

// This one's box starts at 0 on its second and fourth axes, and goes to each of the cluster's blocks.
template <int Cluster>
NDG_INLINE void start_shared_box_copy(U32 to, const TensorMap& map, Barrier landed, int x, int y, int z) {
#define COPY_BOX(form, mask)                                                                                   \
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes" form              \
               " [%0], [%1, {%3, 0, %4, 0, %5}], [%2]" mask ";"                                                \
               :                                                                                               \
               : "r"(to), "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z), "h"(U16((1 << Cluster) - 1)) \
               : "memory")
  if constexpr (Cluster == 1) {
    COPY_BOX("", "");
  } else {
    COPY_BOX(".multicast::cluster", ", %6");
  }
}

// Starts to copy one tap of the windows of an NHWC image, from the window whose corner is at (x, y) onwards.
NDG_INLINE void start_taps_copy(U32 to, const TensorMap& map, Barrier landed, int channel, int x, int y, int example,
                                U16 right, U16 down) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};"
      :
      : "r"(to), "l"(&map), "r"(landed.address), "r"(channel), "r"(x), "r"(y), "r"(example), "h"(right), "h"(down)
      : "memory");
}

// A warpgroup waits at a named barrier until one other has passed it by.
NDG_INLINE void wait_for_turn(int name) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "n"(2 * kWarpgroup) : "memory");
}
NDG_INLINE void give_turn(int name) { asm volatile("bar.arrive %0, %1;" ::"r"(name), "n"(2 * kWarpgroup) : "memory"); }

template <int Registers>
NDG_INLINE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
NDG_INLINE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

NDG_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
NDG_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
NDG_INLINE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The compiler does not know that wgmma writes its totals later, so this keeps their readers after the wait.
template <int Count>
NDG_INLINE void hold_back_readers(U32 (&totals)[Count]) {
  UNROLLED for (U32& total : totals) asm volatile("" : "+r"(total)::"memory");
}

// Describes swizzled rows in shared memory to wgmma.
NDG_INLINE U64 matrix_at(U32 address) {
  constexpr U64 kLayout = U64{1} << 62 | U64{8 * kSwizzledRow / 16} << 32 | 1 << 16;
  return kLayout | (address & 0x3FFFF) >> 4;
}

// These are the parts of wgmma's text that depend on its operands' types.
template <typename A, typename B>
struct WgmmaForm;
#define WGMMA_FORM(A, B, types, options)        \
  template <>                                   \
  struct WgmmaForm<A, B> {                      \
    static constexpr char kTypes[] = types;     \
    static constexpr char kOptions[] = options; \
  }
WGMMA_FORM(F16, F16, "k16.f32.f16.f16", ", 1, 1, 0, 0");
WGMMA_FORM(BF16, BF16, "k16.f32.bf16.bf16", ", 1, 1, 0, 0");
WGMMA_FORM(F8E4M3, F8E4M3, "k32.f32.e4m3.e4m3", ", 1, 1");
WGMMA_FORM(I8, I8, "k32.s32.s8.s8", "");
WGMMA_FORM(I8, U8, "k32.s32.s8.u8", "");
WGMMA_FORM(U8, I8, "k32.s32.u8.s8", "");
WGMMA_FORM(U8, U8, "k32.s32.u8.u8", "");

// totals[64, Columns] = a[64, 32 bytes] b[Columns, 32 bytes]', plus the totals if it `adds`. Each warp has 16 rows, in
// the fragments that instructions.cuh describes. The totals are the bits of float32 or int32.
template <typename A, typename B, int Columns>
NDG_INLINE void start_product(U32 (&t)[Columns / 2], U64 a, U64 b, bool adds) {
  using Form = WgmmaForm<A, B>;
  // clang-format off
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_64 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_96 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_128 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FOUR(i) "+r"(t[i]), "+r"(t[i + 1]), "+r"(t[i + 2]), "+r"(t[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define TOTALS_32 SIXTEEN(0)
#define TOTALS_64 TOTALS_32, SIXTEEN(16)
#define TOTALS_96 TOTALS_64, SIXTEEN(32)
#define TOTALS_128 TOTALS_96, SIXTEEN(48)
#define WGMMA(n, a_at, b_at, adds_at, types_at, options_at)                                                          \
  if constexpr (Columns == n)                                                                                        \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #adds_at ", 0; wgmma.mma_async.sync.aligned.m64n" #n "%" #types_at \
                 " {" NAMES_##n "}, %" #a_at ", %" #b_at ", p%" #options_at "; }"                                    \
                 : TOTALS_##n : "l"(a), "l"(b), "r"(U32(adds)), "C"(Form::kTypes), "C"(Form::kOptions))
  // clang-format on
  WGMMA(32, 16, 17, 18, 19, 20);
  WGMMA(64, 32, 33, 34, 35, 36);
  WGMMA(96, 48, 49, 50, 51, 52);
  WGMMA(128, 64, 65, 66, 67, 68);
}
