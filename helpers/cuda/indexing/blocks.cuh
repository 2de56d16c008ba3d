// Copies many blocks of memory in one launch.
template <int Capacity, int BytesPerBlock>
struct CopyBlocks {
  struct {
    const char* from;
    char* to;
    I64 bytes;
    I64 first_block;  // Past the grid, if it is unused.
  } copies[Capacity];

  template <typename Word>
  static __device__ void copy(const char* from, char* to, int bytes) {
#pragma unroll 4
    for (int i = threadIdx.x; i < bytes / int(sizeof(Word)); i += kBlock)
      reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
  }

  __device__ void run() const {
    int own = 0;
    UNROLLED for (int step = Capacity / 2; step > 0; step /= 2) {
      if (copies[own + step].first_block <= blockIdx.x) own += step;
    }
    const I64 start = (blockIdx.x - copies[own].first_block) * BytesPerBlock;
    const char* from = copies[own].from + start;
    char* to = copies[own].to + start;
    const int bytes = int(minimum<I64>(copies[own].bytes - start, BytesPerBlock));
    const U64 low_bits = U64(from) | U64(to) | bytes;
    if (low_bits % sizeof(uint4) == 0) return copy<uint4>(from, to, bytes);
    low_bits % sizeof(U32) == 0 ? copy<U32>(from, to, bytes) : copy<U8>(from, to, bytes);
  }
};
