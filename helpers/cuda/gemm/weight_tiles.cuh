// The layouts in which a product with few rows reads its weights. A tile has the weights of 16 columns, and is read in
// units along the depth. Of each chunk of 32 weights in a column, a lane uses the eight from 8 (lane % 4) on. It does
// so for two columns, lane / 4 of each half of the tile, as the tensor cores' fragments have them.
//
// A tile's halves are far apart: it has eight of the first half of all the columns, and the same eight of the second.
// So a gate and the value that it multiplies meet in one block.

constexpr int kTileColumns = 16;
constexpr int kChunkDepth = 32;
constexpr int kLaneDepth = 8;

struct Tiling {
  I64 columns;

  NDG_INLINE int in_half() const { return (int(columns) + 1) / 2; }
  NDG_INLINE int tiles() const { return (in_half() + 7) / 8; }

  // Returns -1 if the place is past the last column.
  NDG_INLINE int column_at(int tile, int place) const {
    const int within = tile * 8 + place % 8, column = place / 8 * in_half() + within;
    return within < in_half() && column < columns ? column : -1;
  }
};

template <typename T>
struct alignas(16) Eight {
  T lane[kLaneDepth];
};

// Floating weights are a dense [columns, depth], as cuBLASLt and a tied embedding read them too.
template <typename Stored, int Depth>
struct FloatTiles {
  static constexpr int kUnitDepth = kCacheLine / sizeof(Stored);
  static constexpr int kUnitBytes = kTileColumns * kCacheLine;
  static constexpr int kGroupDepth = kUnitDepth;
  static constexpr bool kHasScales = false;
  static constexpr int kInPiece = 16 / sizeof(Stored);

  const Stored* weights;
  Tiling tiling;

  // In shared memory, every other line is rearranged, so that the lanes' reads fall in different banks.
  static NDG_INLINE int offset_of(int place, int piece) {
    return place * kCacheLine + (piece ^ place % 2 * (sizeof(Stored) == 2 ? 4 : 1)) * 16;
  }

  NDG_INLINE void start_loading(U8* to, int tile, int unit) const {
    const int piece = own_lane() % 8, depth = unit * kUnitDepth + piece * kInPiece;
    UNROLLED for (int turn = 0; turn < 4; ++turn) {
      const int place = turn * 4 + own_lane() / 8, column = tiling.column_at(tile, place);
      const bool exists = column >= 0 && depth < Depth;
      start_streaming_copy(to + offset_of(place, piece), exists ? weights + I64(column) * Depth + depth : weights,
                           exists);
    }
  }

  struct Unit {
    const U8* bytes;

    template <typename T>
    NDG_INLINE Eight<T> weights(int chunk, int half) const {
      constexpr int kPieces = kLaneDepth / kInPiece;
      Pack<Pack<U32, 4>, kPieces> pieces;
      UNROLLED for (int i = 0; i < kPieces; ++i) pieces.lane[i] = *reinterpret_cast<const Pack<U32, 4>*>(
          bytes + offset_of(half * 8 + own_lane() / 4, (chunk * 4 + own_lane() % 4) * kPieces + i));
      const auto stored = from_bits<Eight<Stored>>(pieces);
      if constexpr (kIsSame<T, Stored>) {
        return stored;
      } else {
        Eight<T> wide;
        UNROLLED for (int i = 0; i < kLaneDepth; ++i) wide.lane[i] = widen(stored.lane[i]);
        return wide;
      }
    }
  };

  NDG_INLINE Unit unit_at(const U8* bytes) const { return {bytes}; }
};

// Codes are packed unit by unit, in the order in which the lanes want them. Those of a group share a scale and a zero
// point, which follow the unit's codes. All the codes are unsigned.
template <int Bits, int GroupDepth, typename Scale, bool HasZeroPoints, int Depth>
struct CodeTiles {
  static constexpr int kDepth = Depth;
  static constexpr int kUnitDepth = 512 / Bits;
  static constexpr int kUnits = (Depth + kUnitDepth - 1) / kUnitDepth;
  static constexpr int kGroupDepth = GroupDepth;
  static constexpr int kGroups = kUnitDepth / GroupDepth;
  static constexpr bool kHasScales = true;
  static constexpr int kCodeBytes = 1024;
  static constexpr int kScaleBytes = kTileColumns * kGroups * sizeof(Scale);
  static constexpr int kUnitBytes = kCodeBytes + kScaleBytes + (HasZeroPoints ? kTileColumns * kGroups : 0);

  U8* units;
  Tiling tiling;
  I64 common_zero_point;

  struct Place {
    int word, shift;
  };

  // Two neighbouring codes are 16 bits apart, so that one mask makes a pair of halves of them.
  static NDG_INLINE constexpr Place place_of(int chunk, int half, int i) {
    const int pair = (chunk * kLaneDepth + i) / 2 * 2 + half;
    return {pair / (16 / Bits), pair % (16 / Bits) * Bits + i % 2 * 16};
  }

  // This is what one lane has of a unit.
  struct Unit {
    using Scales = Pack<Scale, 2 * kGroups>;
    using ZeroPoints = Pack<U8, 2 * kGroups>;

    Pack<U32, 4> words[2];
    Scales scales;
    ZeroPoints zero_points;

    // This loads the members from a unit's bytes if those are const, and otherwise stores them there.
    template <typename Byte>
    NDG_INLINE void transfer(Byte* bytes) {
      UNROLLED for (int i = 0; i < 2; ++i) move(words[i], bytes + (i * kWarp + own_lane()) * 16);
      move(scales, bytes + kCodeBytes + own_lane() / 4 * sizeof(Scales));
      if (HasZeroPoints) move(zero_points, bytes + kCodeBytes + kScaleBytes + own_lane() / 4 * sizeof(ZeroPoints));
    }

    template <typename Part>
    static NDG_INLINE void move(Part& part, const U8* from) {
      part = *reinterpret_cast<const Part*>(from);
    }
    template <typename Part>
    static NDG_INLINE void move(Part& part, U8* to) {
      *reinterpret_cast<Part*>(to) = part;
    }

    NDG_INLINE U32 word(int index) const { return words[index / 4].lane[index % 4]; }
    NDG_INLINE F32 scale(int group, int half) const { return widen(scales.lane[2 * group + half]); }

    // Gives the codes less their zero point, which every T holds exactly. A code becomes a float when it is written
    // into the last bits of a power of two, and that power cancels in the subtraction.
    template <typename T>
    NDG_INLINE Eight<T> weights(int chunk, int half) const {
      constexpr U32 kMask = (1U << Bits) - 1;
      const U32 zero_point = zero_points.lane[chunk * kChunkDepth / GroupDepth * 2 + half];
      if constexpr (kIsSame<T, F32>) {
        constexpr U32 kPower = 0x4B000000;
        Eight<F32> wide;
        UNROLLED for (int i = 0; i < kLaneDepth; ++i) {
          const auto [index, shift] = place_of(chunk, half, i);
          wide.lane[i] =
              from_bits<F32>(masked_into(word(index) >> shift, kMask, kPower)) - from_bits<F32>(zero_point | kPower);
        }
        return wide;
      } else if constexpr (kIsSame<T, BF16> && Bits == 8) {
        const Eight<F32> wide = weights<F32>(chunk, half);
        Pack<U32, 4> pairs;
        UNROLLED for (int i = 0; i < 4; ++i) pairs.lane[i] = pair_of<T>(wide.lane[2 * i], wide.lane[2 * i + 1]);
        return from_bits<Eight<T>>(pairs);
      } else {
        // float16 has room for a byte's upper nibble where it lies, which saves a shift.
        const int lift = kIsSame<T, F16> && Bits == 4 ? 4 * half : 0;
        const U32 powers = (kIsSame<T, F16> ? 0x6400 - (lift << 10) : 0x4300) * 0x10001;
        Pack<U32, 4> pairs;
        UNROLLED for (int i = 0; i < 4; ++i) {
          const auto [index, shift] = place_of(chunk, half, 2 * i);
          pairs.lane[i] =
              subtract_pairs<T>(masked_into(word(index) >> (shift - lift), (kMask << lift) * 0x10001, powers),
                                zero_point * (0x10001 << lift) + powers);
        }
        return from_bits<Eight<T>>(pairs);
      }
    }
  };

  NDG_INLINE U8* bytes_of(int tile, int unit) const { return units + U64(U32(tile) * kUnits + unit) * kUnitBytes; }

  NDG_INLINE void start_loading(U8* to, int tile, int unit) const {
    const int own = own_lane() * 16;
    const U8* from = bytes_of(tile, unit) + own;
    UNROLLED for (int first = 0; first < kUnitBytes; first += kWarp * 16) {
      if (first < kCodeBytes || own < kUnitBytes - first) start_streaming_copy(to + own + first, from + first);
    }
  }

  NDG_INLINE Unit unit_at(const U8* bytes) const {
    Unit unit;
    UNROLLED for (U8& zero_point : unit.zero_points.lane) zero_point = U8(common_zero_point);
    unit.transfer(bytes);
    return unit;
  }
};

// These are the codes of some columns as a file had them. Each pair has the step along the depth, and then along the
// columns.
template <typename Scale>
struct CodeSource {
  const U8* codes;
  const Scale* scales;
  const U8* zero_points;
  I64 code_steps[2], scale_steps[2], zero_point_steps[2], codes_in_byte[2];
  I64 bits, sign_bit, zero_point_mask, block_depth, columns;

  NDG_INLINE U32 code(int depth, int column) const {
    const int along = int(codes_in_byte[0]), across = int(codes_in_byte[1]);
    const U32 byte = codes[depth / along * code_steps[0] + column / across * code_steps[1]];
    return ((byte >> (depth % along + column % across) * bits) & ((1U << bits) - 1)) ^ U32(sign_bit);
  }

  NDG_INLINE Scale scale(int depth, int column) const {
    return scales[depth / block_depth * scale_steps[0] + column * scale_steps[1]];
  }

  NDG_INLINE U8 zero_point(int depth, int column) const {
    if (zero_points == nullptr) return U8(sign_bit);
    return (zero_points[depth / block_depth * zero_point_steps[0] + column * zero_point_steps[1]] & zero_point_mask) ^
           sign_bit;
  }
};

// In these two kernels, a warp has one unit.
template <typename Tiles>
NDG_INLINE bool find_own_unit(const Tiles& tiles, int& tile, int& unit) {
  const I64 index = I64(blockIdx.x) * (kBlock / kWarp) + own_warp();
  tile = int(index / Tiles::kUnits);
  unit = int(index % Tiles::kUnits);
  return tile < tiles.tiling.tiles();
}

// The columns of the sources follow each other. What pads a tile is zeros.
template <typename Tiles, typename Scale, int Sources>
struct PackCodes {
  Tiles tiles;
  CodeSource<Scale> sources[Sources];

  __device__ void run() const {
    int tile, unit;
    if (!find_own_unit(tiles, tile, unit)) return;
    typename Tiles::Unit packed = {};
    for (int half = 0; half < 2; ++half) {
      int column = tiles.tiling.column_at(tile, half * 8 + own_lane() / 4);
      if (column < 0) continue;
      const CodeSource<Scale>* source = sources;
      for (; column >= source->columns; ++source) column -= int(source->columns);
      for (int chunk = 0; chunk < Tiles::kUnitDepth / kChunkDepth; ++chunk) {
        const int first = unit * Tiles::kUnitDepth + chunk * kChunkDepth;
        if (first >= Tiles::kDepth) break;
        const int parameter = chunk * kChunkDepth / Tiles::kGroupDepth * 2 + half;
        packed.scales.lane[parameter] = source->scale(first, column);
        packed.zero_points.lane[parameter] = source->zero_point(first, column);
        for (int i = 0, depth = first + own_lane() % 4 * kLaneDepth; i < kLaneDepth && depth < Tiles::kDepth; ++i) {
          const auto [word, shift] = Tiles::place_of(chunk, half, i);
          packed.words[word / 4].lane[word % 4] |= source->code(depth + i, column) << shift;
        }
      }
    }
    packed.transfer(tiles.bytes_of(tile, unit));
  }
};

// Writes the weights as a dense [columns, depth].
template <typename Tiles, typename T>
struct WidenCodes {
  Tiles tiles;
  T* result;

  __device__ void run() const {
    int tile, unit;
    if (!find_own_unit(tiles, tile, unit)) return;
    const auto packed = tiles.unit_at(tiles.bytes_of(tile, unit));
    UNROLLED for (int half = 0; half < 2; ++half) {
      const int column = tiles.tiling.column_at(tile, half * 8 + own_lane() / 4);
      UNROLLED for (int chunk = 0; chunk < Tiles::kUnitDepth / kChunkDepth; ++chunk) {
        const int depth = unit * Tiles::kUnitDepth + chunk * kChunkDepth + own_lane() % 4 * kLaneDepth;
        const Eight<F32> centred = packed.template weights<F32>(chunk, half);
        const F32 scale = packed.scale(chunk * kChunkDepth / Tiles::kGroupDepth, half);
        Eight<T> wide;
        UNROLLED for (int i = 0; i < kLaneDepth; ++i) wide.lane[i] = narrow<T>(centred.lane[i] * scale);
        if (column >= 0 && depth < Tiles::kDepth)
          *reinterpret_cast<Eight<T>*>(result + I64(column) * Tiles::kDepth + depth) = wide;
      }
    }
  }
};
