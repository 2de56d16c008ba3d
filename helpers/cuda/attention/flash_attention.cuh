// Flash attention (FlashAttention-2) in half types, on mma.sync tensor cores. It never stores its scores: a warp takes
// 16 queries through the keys a tile at a time, with an online softmax that rescales the totals when a row's max grows.

constexpr int kKeysInTile = 64;
constexpr int kQueriesInWarp = 16;

enum class Masking { None, Causal, Bias, BiasInPairs };

template <typename T>
struct Operand {
  T* data;
  I64 batch_steps[3], row_step;

  NDG_INLINE T* matrix(const U32 (&batch)[3]) const {
    return data + batch[0] * batch_steps[0] + batch[1] * batch_steps[1] + batch[2] * batch_steps[2];
  }
};

// A tile holds rows of keys or values in shared memory. They are filled up with zeros, and spaced so that their banks
// differ.
template <typename T, int Features, int Threads>
struct alignas(16) Tile {
  static constexpr int kSteps = (Features + 15) / 16;
  T rows[kKeysInTile][kSteps * 16 + 8];

  NDG_INLINE void start_loading(const T* first, I64 row_step, int count) {
    UNROLLED for (int turn = 0; turn < kKeysInTile * kSteps * 2; turn += Threads) {
      const int row = (turn + threadIdx.x) / (kSteps * 2), column = (turn + threadIdx.x) % (kSteps * 2) * 8;
      const bool exists = row < count && column < Features;
      start_copy(&rows[row][column], exists ? first + row * row_step + column : first, exists);
    }
  }
};

NDG_INLINE void finish_loading() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

template <typename T, int Features, int ValueFeatures, Masking Mask, typename Bias, bool Selects, bool IsCached,
          int Threads>
struct FlashAttention {
  Operand<const T> queries, keys, values;
  Operand<const Bias> bias;
  Operand<const U8> kept;
  Operand<T> result;
  I64 batch_sizes[3], query_count, key_count, bias_column_step, kept_column_step, zeroes_nan;
  FloatField scale;
  CacheLengths cache;  // If the keys are those of a KV cache, `key_count` is only the room in that.

  using KeyTile = Tile<T, Features, Threads>;
  using ValueTile = Tile<T, ValueFeatures, Threads>;
  using Scores = F32[kKeysInTile / 8][4];
  using Totals = F32[ValueTile::kSteps * 2][4];
  static constexpr int kQueriesInBlock = Threads / kWarp * kQueriesInWarp;

  static NDG_INLINE int own_column() { return own_lane() % 4 * 2; }

  static NDG_INLINE void score(Scores& scores, const U32 (&own)[KeyTile::kSteps][4], const KeyTile& tile) {
    UNROLLED for (int step = 0; step < KeyTile::kSteps; ++step) {
      UNROLLED for (int group = 0; group < kKeysInTile / 16; ++group) {
        U32 b[4];
        load_squares<false>(
            b, &tile.rows[group * 16 + own_lane() / 16 * 8 + own_lane() % 8][step * 16 + own_lane() / 8 % 2 * 8]);
        multiply_add<T>(scores[2 * group], own[step], b[0], b[1]);
        multiply_add<T>(scores[2 * group + 1], own[step], b[2], b[3]);
      }
    }
  }

  // The bias of each score is fetched first, so that it arrives while those are found.
  NDG_INLINE void find_shifts(Scores& shifts, const Bias* biases, int first_row, int first_key) const {
    UNROLLED for (int half = 0; half < 2; ++half) {
      const int row = min(first_row + 8 * half, int(query_count) - 1);
      const int end = Mask == Masking::Causal ? row + int(key_count - query_count) + 1 : int(key_count);
      const Bias* line = biases + row * bias.row_step;
      UNROLLED for (int group = 0; group < kKeysInTile / 8; ++group) {
        const int key = first_key + group * 8 + own_column();
        Pack<Bias, 2> pair{};
        if (Mask == Masking::BiasInPairs) pair = *reinterpret_cast<const Pack<Bias, 2>*>(line + min(key, end - 2));
        UNROLLED for (int i = 0; i < 2; ++i) {
          if (Mask == Masking::Bias) pair.lane[i] = line[min(key + i, end - 1) * bias_column_step];
          shifts[group][2 * half + i] = key + i < end ? widen(pair.lane[i]) : minus_infinity();
        }
      }
    }
  }

  // Each score has a bit, which is set unless a mask replaces that. Adding -inf would not hide a NaN.
  NDG_INLINE U32 find_kept(const U8* flags, int first_row, int first_key) const {
    U32 bits = 0;
    UNROLLED for (int group = 0; group < kKeysInTile / 8; ++group) {
      UNROLLED for (int i = 0; i < 4; ++i) {
        const int row = min(first_row + i / 2 * 8, int(query_count) - 1);
        const int key = min(first_key + group * 8 + own_column() + i % 2, int(key_count) - 1);
        bits |= U32(flags[row * kept.row_step + key * kept_column_step] != 0) << (group * 4 + i);
      }
    }
    return bits;
  }

  NDG_INLINE void hide_unseen(Scores& scores, int count, int first_row, int first_key) const {
    UNROLLED for (int half = 0; half < 2; ++half) {
      const KeyRange seen = cache.seen_by(first_row + 8 * half, count);
      UNROLLED for (int group = 0; group < kKeysInTile / 8; ++group) {
        UNROLLED for (int i = 0; i < 2; ++i) {
          if (!seen.has(first_key + group * 8 + own_column() + i)) scores[group][2 * half + i] = minus_infinity();
        }
      }
    }
  }

  // The scores become weights. A lane's sums cover only its own columns.
  static NDG_INLINE void exponentiate(Scores& scores, Totals& totals, F32 (&largest)[2], F32 (&sums)[2]) {
    UNROLLED for (int half = 0; half < 2; ++half) {
      F32 top = largest[half];
      UNROLLED for (const auto& group : scores) top = fmaxf(top, fmaxf(group[2 * half], group[2 * half + 1]));
      top = max_across_lanes<1, 4>(top);
      const F32 shift = top == minus_infinity() ? 0 : top;
      const F32 fading = quick_exp(largest[half] - shift);
      largest[half] = top;
      sums[half] *= fading;
      UNROLLED for (int i = 2 * half; i < 2 * half + 2; ++i) {
        UNROLLED for (auto& group : totals) group[i] *= fading;
        UNROLLED for (auto& group : scores) sums[half] += group[i] = quick_exp(group[i] - shift);
      }
    }
  }

  static NDG_INLINE void weigh(Totals& totals, const Scores& weights, const ValueTile& tile) {
    UNROLLED for (int step = 0; step < kKeysInTile / 16; ++step) {
      U32 a[4];
      UNROLLED for (int i = 0; i < 4; ++i) a[i] =
          pair_of<T>(weights[2 * step + i / 2][i % 2 * 2], weights[2 * step + i / 2][i % 2 * 2 + 1]);
      UNROLLED for (int group = 0; group < ValueTile::kSteps; ++group) {
        U32 b[4];
        load_squares<true>(b, &tile.rows[step * 16 + own_lane() % 16][group * 16 + own_lane() / 16 * 8]);
        multiply_add<T>(totals[2 * group], a, b[0], b[1]);
        multiply_add<T>(totals[2 * group + 1], a, b[2], b[3]);
      }
    }
  }

  NDG_INLINE void store(const Totals& totals, F32 (&sums)[2], T* matrix, int first_row) const {
    UNROLLED for (int half = 0; half < 2; ++half) {
      sums[half] = sum_across_lanes<1, 4>(sums[half]);
      const int row = first_row + 8 * half;
      const F32 factor = 1 / sums[half];
      const bool is_zero = zeroes_nan != 0 && !(sums[half] > 0);
      U32* pairs = reinterpret_cast<U32*>(matrix + row * result.row_step + own_column());
      UNROLLED for (int group = 0; group < ValueFeatures / 8; ++group) {
        const U32 pair = pair_of<T>(totals[group][2 * half] * factor, totals[group][2 * half + 1] * factor);
        if (row < query_count) pairs[group * 4] = is_zero ? 0 : pair;
      }
    }
  }

  __device__ void run() const {
    __shared__ KeyTile key_tile;
    __shared__ ValueTile value_tile;
    const U32 blocks_in_matrix = (U32(query_count) + kQueriesInBlock - 1) / kQueriesInBlock;
    const U32 matrix = blockIdx.x / blocks_in_matrix;
    const U32 batch[3] = {matrix / U32(batch_sizes[2]) / U32(batch_sizes[1]),
                          matrix / U32(batch_sizes[2]) % U32(batch_sizes[1]), matrix % U32(batch_sizes[2])};
    const int block_start = blockIdx.x % blocks_in_matrix * kQueriesInBlock;
    const int first_row = block_start + threadIdx.x / kWarp * kQueriesInWarp + own_lane() / 4;
    const int count = IsCached ? cache.length(batch[0]) : int(key_count);
    const int causal_end = min(count, block_start + kQueriesInBlock + count - int(query_count));
    const auto [begin, end] = IsCached ? cache.seen_by(block_start, block_start + kQueriesInBlock - 1, count)
                                       : KeyRange{0, Mask == Masking::Causal ? causal_end : count};
    key_tile.start_loading(keys.matrix(batch) + begin * keys.row_step, keys.row_step, count - begin);

    U32 own[KeyTile::kSteps][4];
    UNROLLED for (int step = 0; step < KeyTile::kSteps; ++step) {
      UNROLLED for (int i = 0; i < 4; ++i) {
        const int row = first_row + i % 2 * 8, column = step * 16 + i / 2 * 8 + own_column();
        const T* pair = queries.matrix(batch) + row * queries.row_step + column;
        own[step][i] = row < query_count && column < Features ? *reinterpret_cast<const U32*>(pair) : 0;
      }
    }

    Totals totals = {};
    F32 largest[2] = {minus_infinity(), minus_infinity()};
    F32 sums[2] = {};
    for (int first = begin; first < end; first += kKeysInTile) {
      Scores shifts;
      find_shifts(shifts, bias.matrix(batch), first_row, first);
      const U32 kept_bits = Selects ? find_kept(kept.matrix(batch), first_row, first) : ~0U;
      finish_loading();
      value_tile.start_loading(values.matrix(batch) + first * values.row_step, values.row_step, count - first);
      Scores scores = {};
      score(scores, own, key_tile);
      UNROLLED for (int group = 0; group < kKeysInTile / 8; ++group) {
        UNROLLED for (int i = 0; i < 4; ++i) {
          const F32 shift = shifts[group][i];
          const bool is_kept = Mask == Masking::Causal ? shift == 0 : (kept_bits >> (group * 4 + i) & 1) != 0;
          scores[group][i] = is_kept ? fmaf(scores[group][i], scale.value, shift) : shift;
        }
      }
      if (IsCached) hide_unseen(scores, count, first_row, first);
      finish_loading();
      if (const int next = first + kKeysInTile; next < end)
        key_tile.start_loading(keys.matrix(batch) + next * keys.row_step, keys.row_step, count - next);
      exponentiate(scores, totals, largest, sums);
      weigh(totals, scores, value_tile);
    }
    store(totals, sums, result.matrix(batch), first_row);
  }
};
