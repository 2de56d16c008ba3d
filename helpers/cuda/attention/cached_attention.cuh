// Attention over a KV cache, for few queries or for float32. The keys are split among the blocks, as in flash decoding,
// and their partial results are merged in a fixed order. A block reads each key once for all the heads of its group.

template <typename T>
struct Strided {
  T* data;
  I64 steps[4];

  NDG_INLINE T& at(int batch, int row, int column, int element) const {
    return data[batch * steps[0] + row * steps[1] + column * steps[2] + element * steps[3]];
  }
};

// Says where the terms of a new feature are. Finding that needs no data, so it can be done before they are written.
template <typename T, typename Angle>
struct NewFeature {
  const T *own, *other;
  const Angle *cosine, *sine;
  F32 sign;  // It is 0 if the feature is not rotated.

  NDG_INLINE F32 value() const {
    T partner = {};
    Angle turn[2] = {};
    if (sign != 0) partner = *other, turn[0] = *cosine, turn[1] = *sine;
    const F32 plain = widen(*own);
    return sign != 0 ? plain * widen(turn[0]) + sign * widen(partner) * widen(turn[1]) : plain;
  }
};

// Holds a step's new queries, keys and values, and the cache that they go into.
template <typename Element, typename Stored, typename Angle, int Features, int ValueFeatures>
struct Step {
  using T = Element;
  using Cached = Stored;
  using Feature = NewFeature<T, Angle>;
  static constexpr int kFeatures = Features;
  static constexpr int kValueFeatures = ValueFeatures;

  Strided<const T> queries, keys, values;
  Strided<const Angle> cosines, sines;
  Cached* key_cache;
  Cached* value_cache;
  CacheLengths cache;
  I64 key_heads, group, capacity, pairs, interleaves;

  NDG_INLINE I64 first_slot(int batch, int key_head) const { return (batch * key_heads + key_head) * capacity; }

  NDG_INLINE Feature rotated(const Strided<const T>& heads, int batch, int head, int step, int feature) const {
    const int count = int(pairs);
    const int half = interleaves != 0 ? feature % 2 : int(feature >= count);
    const int pair = interleaves != 0 ? feature / 2 : feature - half * count;
    const int other = interleaves != 0 ? feature ^ 1 : pair + (1 - half) * count;
    return {&heads.at(batch, head, step, feature), &heads.at(batch, head, step, other),
            &cosines.at(batch, step, half, pair), &sines.at(batch, step, half, pair),
            feature < 2 * count ? F32(2 * half - 1) : 0};
  }

  // These two count the features of the key first, and then those of the value.
  NDG_INLINE Feature new_feature(int batch, int key_head, int step, int feature) const {
    if (feature < Features) return rotated(keys, batch, key_head, step, feature);
    // NVRTC 13.0 can leave the members that a list omits undefined.
    return {&values.at(batch, key_head, step, feature - Features), nullptr, nullptr, nullptr, 0};
  }

  NDG_INLINE Cached& cached_feature(I64 slot, int feature) const {
    return feature < Features ? key_cache[slot * Features + feature]
                              : value_cache[slot * ValueFeatures + feature - Features];
  }
};

// A block writes one position of one key head into the cache. If there is an array for them, it also rotates the
// queries of that group.
template <typename Step>
struct Append {
  Step now;
  Strided<typename Step::T> rotated_queries;

  __device__ void run() const {
    const int key_head = blockIdx.x % U32(now.key_heads);
    const int step = blockIdx.x / U32(now.key_heads) % U32(now.cache.time);
    const int batch = blockIdx.x / U32(now.key_heads) / U32(now.cache.time);
    const I64 slot = now.first_slot(batch, key_head) + now.cache.position(step, now.cache.length(batch));
    for (int i = threadIdx.x; i < Step::kFeatures + Step::kValueFeatures; i += kBlock)
      now.cached_feature(slot, i) = narrow<typename Step::Cached>(now.new_feature(batch, key_head, step, i).value());
    if (rotated_queries.data == nullptr) return;
    for (int i = threadIdx.x; i < now.group * Step::kFeatures; i += kBlock) {
      const int head = key_head * int(now.group) + i / Step::kFeatures, feature = i % Step::kFeatures;
      rotated_queries.at(batch, head, step, feature) =
          narrow<typename Step::T>(now.rotated(now.queries, batch, head, step, feature).value());
    }
  }
};

enum class Masks { None, Bias, BiasAndKept };
enum class Work { Attend, AttendAndMerge, Merge };  // The blocks of a cluster can do both in one launch.

// A block has some queries of one key head, which are counted by step and then by head. The blocks of a split have the
// same queries, and take rounds of keys in turn. A single step's new key is appended by the block that will read it.
template <typename Step, typename Warp, int Alignment, bool IsOneStep, Masks Mask, typename Bias, Work Does>
struct SplitAttention {
  static constexpr int kFeatures = Step::kFeatures;
  static constexpr int kValueFeatures = Step::kValueFeatures;
  static constexpr int kRows = Warp::kRows;
  static constexpr int kKeysInRound = Warp::kKeysInRound;
  static constexpr int kBlocksOnSm = Warp::kBlocksOnSm;
  static constexpr int kMaxUnsplitRounds = 2;  // These take less time than merging does.
  static constexpr int kAppended = IsOneStep ? kFeatures + kValueFeatures : 0;
  static constexpr int kAppendTurns = (kFeatures + kValueFeatures + kBlock - 1) / kBlock;
  static constexpr int kQueryTurns = (kRows * kFeatures + kBlock - 1) / kBlock;
  using Cached = typename Step::Cached;
  using Queries = typename Warp::Query[kRows][kFeatures];
  using Part = Partial<kRows, kValueFeatures>;

  Step now;
  Strided<const Bias> bias;
  Strided<const U8> kept;
  Strided<typename Step::T> result;
  Part* parts;  // Each block has one.
  I64 splits, zeroes_nan;
  FloatField scale;

  struct Share {
    int batch, key_head, first_row, split;
    I64 first_slot;
  };

  struct Query {
    int head, step;
    bool exists;
  };

  // This is what follows from a row's length. So many blocks of a split are busy.
  struct Rounds {
    int length;
    KeyRange keys;
    int count, busy;

    NDG_INLINE int first_key(int round) const { return keys.begin + round * kKeysInRound; }
  };

  struct News {
    typename Step::Feature queries[kQueryTurns], appended[kAppendTurns];
  };

  NDG_INLINE int row_count() const { return int(now.group) * (IsOneStep ? 1 : int(now.cache.time)); }

  NDG_INLINE Share own_share() const {
    const U32 chunks = (row_count() + kRows - 1) / kRows;
    const U32 chunk = blockIdx.x / U32(splits);
    const int batch = chunk / chunks / U32(now.key_heads), key_head = chunk / chunks % U32(now.key_heads);
    return {batch, key_head, int(chunk % chunks) * kRows, int(blockIdx.x % U32(splits)),
            now.first_slot(batch, key_head)};
  }

  // A row past the last one repeats that.
  NDG_INLINE Query query_of(const Share& share, int row) const {
    const int index = min(share.first_row + row, row_count() - 1), group = int(now.group);
    return {share.key_head * group + (IsOneStep ? index : index % group), IsOneStep ? 0 : index / group,
            index == share.first_row + row};
  }

  NDG_INLINE Rounds rounds_for(const Share& share, int length) const {
    const KeyRange keys = now.cache.seen_by(query_of(share, 0).step, query_of(share, kRows - 1).step, length);
    const int count = U32(keys.end - keys.begin + kKeysInRound - 1) / kKeysInRound;
    return {length, keys, count, count <= kMaxUnsplitRounds ? 1 : min(count, int(splits))};
  }

  template <int Features>
  static NDG_INLINE void prefetch(const Cached* first, int keys) {
    constexpr int kInLine = kCacheLine / sizeof(Cached);
    UNROLLED for (int turn = 0; turn < kKeysInRound * Features; turn += kBlock * kInLine) {
      if (const int i = turn + threadIdx.x * kInLine; i < keys * Features) prefetch_line(first + i);
    }
  }

  NDG_INLINE void prefetch_round(const Share& share, const Rounds& rounds, int round) const {
    if (round >= rounds.count) return;
    const int first = rounds.first_key(round), keys = min(rounds.keys.end - first, kKeysInRound);
    prefetch<kFeatures>(now.key_cache + (share.first_slot + first) * kFeatures, keys);
    prefetch<kValueFeatures>(now.value_cache + (share.first_slot + first) * kValueFeatures, keys);
  }

  // An earlier kernel may yet write the length. A stale one only wastes the prefetch.
  NDG_INLINE void prefetch_first_round(const Share& share) const {
    const Rounds likely =
        rounds_for(share, now.cache.clamped(static_cast<const volatile I64*>(now.cache.lengths)[share.batch]));
    if (share.split < likely.busy) prefetch_round(share, likely, share.split);
  }

  NDG_INLINE News find_news(const Share& share) const {
    News news;
    UNROLLED for (int turn = 0; turn < kQueryTurns; ++turn) {
      const int i = turn * kBlock + threadIdx.x;
      const Query query = query_of(share, i / kFeatures);
      news.queries[turn] = now.rotated(now.queries, share.batch, query.head, query.step, i % kFeatures);
    }
    UNROLLED for (int turn = 0; turn * kBlock < kAppended; ++turn) news.appended[turn] =
        now.new_feature(share.batch, share.key_head, 0, min(turn * kBlock + int(threadIdx.x), kAppended - 1));
    return news;
  }

  // All the loads come before the first store, so that they wait for memory together.
  NDG_INLINE Rounds take_news(Queries& queries, const News& news, const Share& share) const {
    const int length = now.cache.length(share.batch);
    F32 of_queries[kQueryTurns], appended[kAppendTurns];
    UNROLLED for (int turn = 0; turn < kQueryTurns; ++turn) of_queries[turn] = news.queries[turn].value();
    UNROLLED for (int turn = 0; turn * kBlock < kAppended; ++turn) appended[turn] = news.appended[turn].value();
    const Rounds rounds = rounds_for(share, length);
    UNROLLED for (int turn = 0; turn < kQueryTurns; ++turn) {
      if (const int i = turn * kBlock + threadIdx.x; i < kRows * kFeatures)
        queries[i / kFeatures][i % kFeatures] = narrow<typename Warp::Query>(of_queries[turn]);
    }
    const bool appends = U32(rounds.count - 1) % rounds.busy == share.split;
    UNROLLED for (int turn = 0; turn * kBlock < kAppended; ++turn) {
      if (const int i = turn * kBlock + threadIdx.x; appends && i < kAppended)
        now.cached_feature(share.first_slot + length - 1, i) = narrow<Cached>(appended[turn]);
    }
    __syncthreads();
    return rounds;
  }

  NDG_INLINE F32 score(const Share& share, const Rounds& rounds, int row, int key, F32 product) const {
    const Query query = query_of(share, row);
    const int inside = min(key, rounds.keys.end - 1);
    F32 value = product * scale.value;
    if (Mask != Masks::None) {
      const F32 shift = widen(bias.at(share.batch, query.head, query.step, inside));
      value = Mask == Masks::Bias || kept.at(share.batch, query.head, query.step, inside) != 0 ? value + shift : shift;
    }
    return now.cache.seen_by(query.step, rounds.length).has(key) ? value : minus_infinity();
  }

  NDG_INLINE void store(const Share& share, int row, int feature, const Weighted& all) const {
    const Query query = query_of(share, row);
    const F32 mean = zeroes_nan != 0 && !(all.sum > 0) ? 0 : all.total / all.sum;
    if (query.exists) result.at(share.batch, query.head, query.step, feature) = narrow<typename Step::T>(mean);
  }

  NDG_INLINE void attend(const Queries& queries, const Share& share, const Rounds& rounds) const {
    __shared__ Part of_warps[kBlock / kWarp];
    const CachedRows<Cached, kFeatures, Alignment> keys{now.key_cache + share.first_slot * kFeatures, rounds.keys.end};
    const CachedRows<Cached, kValueFeatures, Alignment> values{now.value_cache + share.first_slot * kValueFeatures,
                                                               rounds.keys.end};
    Warp warp(queries);
    for (int round = share.split; round < rounds.count; round += rounds.busy) {
      if (IsOneStep) prefetch_round(share, rounds, round + rounds.busy);
      warp.attend(keys, values, rounds.first_key(round),
                  [&](int row, int key, F32 product) { return score(share, rounds, row, key, product); });
    }
    warp.store(of_warps[own_warp()]);
    __syncthreads();
    for (int i = threadIdx.x; i < kRows * kValueFeatures; i += kBlock) {
      const int row = i / kValueFeatures, feature = i % kValueFeatures;
      const Weighted own = Part::merged(of_warps, kBlock / kWarp, row, feature);
      rounds.busy == 1 ? store(share, row, feature, own) : parts[blockIdx.x].set(row, feature, own);
    }
  }

  NDG_INLINE void merge(const Share& share, const Rounds& rounds) const {
    if (rounds.busy == 1) return;
    if (Does == Work::AttendAndMerge) synchronize_cluster();
    for (int i = share.split * kBlock + threadIdx.x; i < kRows * kValueFeatures; i += int(splits) * kBlock) {
      const int row = i / kValueFeatures, feature = i % kValueFeatures;
      store(share, row, feature, Part::merged(parts + blockIdx.x - share.split, rounds.busy, row, feature));
    }
  }

  __device__ void run() const {
    let_next_kernel_start();
    const Share share = own_share();
    if constexpr (Does == Work::Merge) {
      wait_for_earlier_kernels();
      merge(share, rounds_for(share, now.cache.length(share.batch)));
    } else {
      __shared__ __align__(16) Queries queries;
      const News news = find_news(share);
      if (IsOneStep) prefetch_first_round(share);
      wait_for_earlier_kernels();
      const Rounds rounds = take_news(queries, news, share);
      if (share.split < rounds.busy) attend(queries, share, rounds);
      if (Does == Work::AttendAndMerge) merge(share, rounds);
    }
  }
};
