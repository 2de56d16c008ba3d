// The steps of the Hopper GEMM's epilogue, which gemm_steps.h describes. They work on a thread's part of a chunk of 32
// columns, which is a few rows of 8 neighbours.

constexpr int kChunk = 32;
constexpr int kRun = 8;
constexpr int kMaxRows = 4;

struct StepFields {
  const char* operand;
  const char* second_operand;
  FloatField first;
  FloatField second;
  FloatField reciprocal;  // It is that of the first.
};

// This is where a thread's elements lie.
template <int Rows>
struct Place {
  static constexpr int kRows = Rows;

  // The fragments of wgmma give it two rows in each 64.
  static NDG_INLINE int rows_below(int i) { return i / 2 * kWgmmaRows + i % 2 * 8; }
  NDG_INLINE bool has_row(int i) const { return rows_below(i) < rows_left; }
  NDG_INLINE bool has(int i) const { return has_row(i) && column < columns; }

  I64 row;  // It counts through the whole batch.
  int rows_left;
  int column;  // This is the result's.
  int columns;
  int chunk;
};

// While its products are under way, a step may fetch what it will need. A warp has room in shared memory for each step
// that stages a vector. `apply` returns false if the chunk goes no further.
struct Step {
  static constexpr bool kStages = false;
  static constexpr bool kIsGate = false;

  template <typename Tile>
  NDG_INLINE void begin(const StepFields&, const Tile&, char*) {}
};

template <typename T>
struct ColumnStep : Step {
  static constexpr bool kStages = true;

  template <typename Tile>
  NDG_INLINE void begin(const StepFields& fields, const Tile& tile, char* room) {
    constexpr int kPiece = 16 / sizeof(T);
    const int at = own_lane() * kPiece;
    if (at >= Tile::kColumns) return;
    const int column = tile.weights_column(at / kChunk) + at % kChunk;
    const bool exists = column < tile.weights_columns();
    start_copy(room + at * sizeof(T), fields.operand + (exists ? column : 0) * sizeof(T), exists);
  }

  static NDG_INLINE Pack<T, kRun> staged(const char* room, int chunk) {
    return reinterpret_cast<const Pack<T, kRun>*>(room)[chunk * (kChunk / kRun) + own_lane() % 4];
  }
};

template <typename T>
struct RowValues {
  template <int Rows>
  NDG_INLINE void load(const char* vector, const Place<Rows>& at) {
    UNROLLED for (int i = 0; i < Rows; ++i) of[i] =
        at.has_row(i) ? reinterpret_cast<const T*>(vector)[at.row + at.rows_below(i)] : 0;
  }

  T of[kMaxRows];
};

#define APPLY         \
  template <int Rows> \
  NDG_INLINE bool apply(F32(&x)[Rows][kRun], const StepFields& fields, const Place<Rows>& at, const char* room)
#define EACH_ELEMENT UNROLLED for (int i = 0; i < Rows; ++i) UNROLLED for (int j = 0; j < kRun; ++j)

// These three take the bits of int32 totals.
struct SubtractProducts : ColumnStep<I32> {
  template <typename Tile>
  NDG_INLINE void begin(const StepFields& fields, const Tile& tile, char* room) {
    ColumnStep::begin(fields, tile, room);
    rows.load(fields.second_operand, tile.place);
  }

  APPLY {
    const auto columns = staged(room, at.chunk);
    EACH_ELEMENT x[i][j] = from_bits<F32>(from_bits<U32>(x[i][j]) - rows.of[i] * columns.lane[j]);
    return true;
  }

  RowValues<U32> rows;
};

struct AddOffsets : ColumnStep<I32> {
  APPLY {
    const auto offsets = staged(room, at.chunk);
    EACH_ELEMENT x[i][j] = from_bits<F32>(from_bits<U32>(x[i][j]) + offsets.lane[j]);
    return true;
  }
};

struct ToFloat : Step {
  APPLY {
    EACH_ELEMENT x[i][j] = F32(from_bits<I32>(x[i][j]));
    return true;
  }
};

template <typename T>
struct AddColumns : ColumnStep<T> {
  APPLY {
    const auto terms = this->staged(room, at.chunk);
    EACH_ELEMENT x[i][j] += widen(terms.lane[j]);
    return true;
  }
};

template <typename T>
struct MultiplyColumns : ColumnStep<T> {
  APPLY {
    const auto factors = this->staged(room, at.chunk);
    EACH_ELEMENT x[i][j] *= widen(factors.lane[j]);
    return true;
  }
};

struct MultiplyRows : Step {
  template <typename Tile>
  NDG_INLINE void begin(const StepFields& fields, const Tile& tile, char*) {
    factors.load(fields.operand, tile.place);
  }

  APPLY {
    EACH_ELEMENT x[i][j] *= factors.of[i];
    return true;
  }

  RowValues<F32> factors;
};

// Nothing would hide the wait for a load, so the first chunks are loaded before the products, and each of the others
// some chunks ahead, from the L2 cache.
template <typename T>
struct AddResidual : Step {
  static constexpr int kAhead = 4 / sizeof(T);
  using Run = Pack<U32, kRun * sizeof(T) / 4>;

  template <int Rows>
  NDG_INLINE void load(const Place<Rows>& at, int chunk) {
    UNROLLED for (int i = 0; i < Rows; ++i) {
      if (chunk * kChunk < columns_left && at.has_row(i))
        runs[chunk % kAhead][i] = *reinterpret_cast<const Run*>(first[i] + chunk * kChunk);
    }
  }

  template <typename Tile>
  NDG_INLINE void begin(const StepFields& fields, const Tile& tile, char*) {
    const auto& at = tile.place;
    columns_left = min(at.columns - at.column, Tile::kColumns);
    const int later = (kAhead + own_lane() % 4) * kChunk;
    UNROLLED for (int i = 0; i < at.kRows; ++i) {
      first[i] = reinterpret_cast<const T*>(fields.operand) + (at.row + at.rows_below(i)) * at.columns + at.column;
      if (later < columns_left && at.has_row(i)) prefetch_line(first[i] + later);
    }
    UNROLLED for (int chunk = 0; chunk < kAhead; ++chunk) load(at, chunk);
  }

  APPLY {
    EACH_ELEMENT {
      const auto term = widen(from_bits<Pack<T, kRun>>(runs[at.chunk % kAhead][i]).lane[j]);
      x[i][j] += sizeof(T) == 1 ? (F32(term) - fields.second.value) * fields.first.value : term;
    }
    load(at, at.chunk + kAhead);
    return true;
  }

  const T* first[kMaxRows];
  int columns_left;
  Run runs[kAhead][kMaxRows] = {};
};

// This is the tanh form of GELU by one approximate instruction. It is within about 1e-3 of either form, which is far
// less than the rounding to 8 bits that follows it.
struct RoughGelu {
  static NDG_INLINE F32 of(F32 x, F32 /*low*/, F32 /*high*/) {
    F32 gate = fmaf(x * x, 0.0356774081F, 0.797884561F) * x;
    asm("tanh.approx.f32 %0, %0;" : "+f"(gate));
    return fmaf(gate, 0.5F, 0.5F) * x;
  }
};

template <typename Function>
struct Activate : Step {
  APPLY {
    EACH_ELEMENT x[i][j] = Function::of(x[i][j], fields.first.value, fields.second.value);
    return true;
  }
};

// An even chunk is of the gate's columns, and is kept for the odd one after it.
template <typename Function>
struct Gate : Step {
  static constexpr bool kIsGate = true;

  APPLY {
    if (at.chunk % 2 == 0) {
      EACH_ELEMENT gate[i][j] = Function::of(x[i][j], fields.first.value, fields.second.value);
      return false;
    }
    EACH_ELEMENT x[i][j] *= gate[i][j];
    return true;
  }

  F32 gate[kMaxRows][kRun];
};

// Codes are held as codes.cuh describes.
template <typename T, Division How>
struct Quantize : Step {
  APPLY {
    EACH_ELEMENT x[i][j] =
        based_code<T, How>(x[i][j], fields.first.value, fields.reciprocal.value, fields.second.value);
    return true;
  }
};

struct Dequantize : Step {
  APPLY {
    EACH_ELEMENT x[i][j] = (x[i][j] - (kCodeBase + fields.second.value)) * fields.first.value;
    return true;
  }
};

template <typename T>
struct Lookup : Step {
  static constexpr bool kStages = true;

  template <typename Tile>
  NDG_INLINE void begin(const StepFields& fields, const Tile&, char* room) {
    if (own_lane() < 256 / 16) start_copy(room + 16 * own_lane(), fields.operand + 16 * own_lane(), true);
  }

  APPLY {
    constexpr U32 kFirst = 0x4B400000 - (kIsSigned<T> ? 128 : 0);  // These are the bits of the lowest code.
    EACH_ELEMENT x[i][j] = from_bits<F32>(U32(reinterpret_cast<const U8*>(room)[from_bits<U32>(x[i][j]) - kFirst]));
    return true;
  }
};

// A chain holds the steps in their order. `Room` is the size of what one of them stages.
template <int Room, typename... Steps>
struct Chain {
  template <typename Tile>
  NDG_INLINE void begin(const StepFields*, const Tile&, char*) {}
  template <int Rows>
  NDG_INLINE bool apply(F32 (&)[Rows][kRun], const StepFields*, const Place<Rows>&, const char*) {
    return true;
  }
};

template <int Room, typename First, typename... Others>
struct Chain<Room, First, Others...> {
  static constexpr int kOwnRoom = First::kStages ? Room : 0;

  template <typename Tile>
  NDG_INLINE void begin(const StepFields* fields, const Tile& tile, char* room) {
    first.begin(*fields, tile, room);
    others.begin(fields + 1, tile, room + kOwnRoom);
  }

  template <int Rows>
  NDG_INLINE bool apply(F32 (&x)[Rows][kRun], const StepFields* fields, const Place<Rows>& at, const char* room) {
    return first.apply(x, *fields, at, room) && others.apply(x, fields + 1, at, room + kOwnRoom);
  }

  First first;
  Chain<Room, Others...> others;
};

// Rounds a run to the result's type, and stores it if it exists.
template <typename T>
NDG_INLINE void store_run(T* to, const F32 (&x)[kRun], bool exists) {
  constexpr int kInWord = 4 / sizeof(T);
  Pack<U32, kRun / kInWord> words;
  UNROLLED for (int word = 0; word < kRun / kInWord; ++word) {
    const F32* part = x + word * kInWord;
    const auto bits = [&](int i) { return from_bits<U32>(part[i]); };
    if constexpr (kInWord == 1) {
      words.lane[word] = bits(0);
    } else if constexpr (kInWord == 2) {
      words.lane[word] = pair_of<T>(part[0], part[1]);
    } else if constexpr (kIsSame<T, F8E4M3>) {
      words.lane[word] = saturated_e4m3_codes(part);
    } else {
      words.lane[word] = __byte_perm(__byte_perm(bits(0), bits(1), 0x40), __byte_perm(bits(2), bits(3), 0x40), 0x5410);
    }
  }
  using Piece = Pack<U32, sizeof(T) == 1 ? 2 : 4>;
  UNROLLED for (int i = 0; i < sizeof(words) / sizeof(Piece); ++i)
      store_if(exists, reinterpret_cast<Piece*>(to) + i, reinterpret_cast<const Piece*>(&words)[i]);
}
