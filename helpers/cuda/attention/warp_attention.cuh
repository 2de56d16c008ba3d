// These are two ways for a warp to take a few queries through its share of each round of keys, with an online softmax.
// Both read the cache straight into registers. `score(row, key, product)` scales and masks a product.

// This is a softmax over some of the keys, for one query and one feature of the values. Both sums are of weights that
// are relative to the largest score.
struct Weighted {
  F32 largest, sum, total;
};

NDG_INLINE F32 weight_of(F32 score, F32 largest) {
  return quick_exp(score - (largest == minus_infinity() ? 0 : largest));
}

template <int Rows, int Features>
struct Partial {
  F32 largest[Rows], sums[Rows], totals[Rows][Features];

  NDG_INLINE void set(int row, int feature, const Weighted& weighted) {
    totals[row][feature] = weighted.total;
    if (feature != 0) return;
    largest[row] = weighted.largest;
    sums[row] = weighted.sum;
  }

  // The parts are read eight at a time, so that their latencies overlap.
  static NDG_INLINE Weighted merged(const Partial* parts, int count, int row, int feature) {
    Weighted all{minus_infinity(), 0, 0};
    for (int first = 0; first < count; first += 8) {
      Weighted some[8];
      F32 top = all.largest;
      UNROLLED for (int i = 0; i < 8; ++i) {
        const Partial& part = parts[min(first + i, count - 1)];
        some[i] = {part.largest[row], part.sums[row], part.totals[row][feature]};
        top = fmaxf(top, some[i].largest);
      }
      const F32 fading = weight_of(all.largest, top);
      all = {top, all.sum * fading, all.total * fading};
      UNROLLED for (int i = 0; i < 8; ++i) {
        const F32 weight = weight_of(some[i].largest, top);
        if (first + i < count) all = {top, fmaf(some[i].sum, weight, all.sum), fmaf(some[i].total, weight, all.total)};
      }
    }
    return all;
  }
};

// These are the keys or the values of one head. A load gives zeros past their end, since NaN may lie there.
template <typename Cached, int Features, int Alignment>
struct CachedRows {
  const Cached* first;
  int end;

  template <int Count>
  struct alignas(Alignment) Run {
    Cached lane[Count];
  };

  template <int Count>
  NDG_INLINE Run<Count> load(int key, int feature) const {
    Run<Count> run = {};
    if (key < end && feature < Features)
      run = *reinterpret_cast<const Run<Count>*>(first + I64(key) * Features + feature);
    return run;
  }
};

// This one computes in float32. A team of lanes takes a key, and each of those has a run of neighbouring features.
template <int Rows, int Features, int ValueFeatures, int Team, int Run>
struct TeamAttention {
  using Query = F32;
  static constexpr int kRows = Rows;
  static constexpr int kKeysOfTeam = 4;
  static constexpr int kKeysInRound = kBlock / Team * kKeysOfTeam;
  static constexpr int kBlocksOnSm = Rows <= 2 ? 2 : 1;

  F32 queries[Rows][Run];
  F32 largest[Rows], sums[Rows] = {}, totals[Rows][Run] = {};

  static NDG_INLINE int own_feature() { return threadIdx.x % Team * Run; }

  NDG_INLINE explicit TeamAttention(const Query (&all)[Rows][Features]) {
    UNROLLED for (int row = 0; row < Rows; ++row) {
      largest[row] = minus_infinity();
      UNROLLED for (int i = 0; i < Run; ++i) queries[row][i] =
          own_feature() < Features ? all[row][own_feature() + i] : 0;
    }
  }

  template <typename Keys, typename Values, typename Score>
  NDG_INLINE void attend(const Keys& all_keys, const Values& all_values, int first_key, const Score& score) {
    const auto key_of = [&](int i) { return first_key + i * (kBlock / Team) + int(threadIdx.x) / Team; };
    typename Keys::template Run<Run> keys[kKeysOfTeam];
    typename Values::template Run<Run> values[kKeysOfTeam];
    UNROLLED for (int i = 0; i < kKeysOfTeam; ++i) {
      keys[i] = all_keys.template load<Run>(key_of(i), own_feature());
      values[i] = all_values.template load<Run>(key_of(i), own_feature());
    }
    UNROLLED for (int row = 0; row < Rows; ++row) {
      F32 scores[kKeysOfTeam];
      F32 top = largest[row];
      UNROLLED for (int i = 0; i < kKeysOfTeam; ++i) {
        F32 product = 0;
        UNROLLED for (int j = 0; j < Run; ++j) product = fmaf(queries[row][j], widen(keys[i].lane[j]), product);
        scores[i] = score(row, key_of(i), sum_across_lanes<1, Team>(product));
        top = fmaxf(top, scores[i]);
      }
      const F32 fading = weight_of(largest[row], top);
      largest[row] = top;
      sums[row] *= fading;
      UNROLLED for (F32& total : totals[row]) total *= fading;
      UNROLLED for (int i = 0; i < kKeysOfTeam; ++i) {
        const F32 weight = weight_of(scores[i], top);
        sums[row] += weight;
        UNROLLED for (int j = 0; j < Run; ++j) totals[row][j] = fmaf(weight, widen(values[i].lane[j]), totals[row][j]);
      }
    }
  }

  NDG_INLINE void store(Partial<Rows, ValueFeatures>& to) const {
    UNROLLED for (int row = 0; row < Rows; ++row) {
      const F32 top = max_across_lanes<Team, kWarp>(largest[row]);
      const F32 weight = weight_of(largest[row], top);
      const F32 sum = sum_across_lanes<Team, kWarp>(sums[row] * weight);
      UNROLLED for (int i = 0; i < Run; ++i) {
        const F32 total = sum_across_lanes<Team, kWarp>(totals[row][i] * weight);
        if (own_lane() < Team && own_feature() < ValueFeatures) to.set(row, own_feature() + i, {top, sum, total});
      }
    }
  }
};

// This one has the tensor cores take 16 keys of a half type, and fills at most the upper eight of their rows. The order
// of the features is free, so a lane always loads eight neighbours, which go to different multiplications.
template <int Rows, int Features, int ValueFeatures, typename T>
struct TensorAttention {
  using Query = T;
  using Pairs = Pack<U32, 4>;
  static constexpr int kRows = Rows;
  static constexpr int kKeysInRound = kBlock / kWarp * 16;
  static constexpr int kBlocksOnSm = Features + ValueFeatures <= 128 ? 2 : 1;
  static constexpr int kKeyChunks = (Features + 31) / 32;
  static constexpr int kValueChunks = (ValueFeatures + 63) / 64;

  Pairs queries[kKeyChunks];
  F32 largest = minus_infinity(), sum = 0, totals[kValueChunks][8][2] = {};

  static NDG_INLINE int own_row() { return own_lane() / 4; }
  static NDG_INLINE int in_quad() { return own_lane() % 4; }

  NDG_INLINE explicit TensorAttention(const Query (&all)[Rows][Features]) {
    UNROLLED for (int chunk = 0; chunk < kKeyChunks; ++chunk) {
      const int feature = chunk * 32 + in_quad() * 8;
      queries[chunk] = {};
      if (own_row() < Rows && feature < Features)
        queries[chunk] = *reinterpret_cast<const Pairs*>(&all[own_row()][feature]);
    }
  }

  static NDG_INLINE void multiply(F32 (&upper)[2], U32 a0, U32 a1, U32 b0, U32 b1) {
    F32 sums[4] = {upper[0], upper[1], 0, 0};
    multiply_add<T>(sums, {a0, 0, a1, 0}, b0, b1);
    upper[0] = sums[0];
    upper[1] = sums[1];
  }

  template <typename Keys, typename Values, typename Score>
  NDG_INLINE void attend(const Keys& all_keys, const Values& all_values, int first_key, const Score& score) {
    const int first = first_key + own_warp() * 16;
    if (first >= all_keys.end) return;
    const auto key_of = [&](int half, int i) { return first + half * 8 + in_quad() * 2 + i; };
    Pairs keys[2][kKeyChunks], values[2][2][kValueChunks];
    UNROLLED for (int half = 0; half < 2; ++half) {
      UNROLLED for (int chunk = 0; chunk < kKeyChunks; ++chunk) keys[half][chunk] =
          from_bits<Pairs>(all_keys.template load<8>(first + half * 8 + own_row(), chunk * 32 + in_quad() * 8));
      UNROLLED for (int i = 0; i < 2 * kValueChunks; ++i) values[half][i % 2][i / 2] =
          from_bits<Pairs>(all_values.template load<8>(key_of(half, i % 2), i / 2 * 64 + own_row() * 8));
    }

    F32 scores[2][2] = {};
    F32 top = largest;
    UNROLLED for (int half = 0; half < 2; ++half) {
      UNROLLED for (int i = 0; i < 4 * kKeyChunks; i += 2) {
        const Pairs &query = queries[i / 4], &key = keys[half][i / 4];
        multiply(scores[half], query.lane[i % 4], query.lane[i % 4 + 1], key.lane[i % 4], key.lane[i % 4 + 1]);
      }
      UNROLLED for (int i = 0; i < 2; ++i) {
        scores[half][i] = score(own_row(), key_of(half, i), scores[half][i]);
        top = fmaxf(top, scores[half][i]);
      }
    }
    top = max_across_lanes<1, 4>(top);
    const F32 fading = weight_of(largest, top);
    largest = top;
    sum *= fading;
    U32 weights[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      const F32 even = weight_of(scores[half][0], top), odd = weight_of(scores[half][1], top);
      sum += even + odd;
      weights[half] = pair_of<T>(even, odd);
    }

    UNROLLED for (int i = 0; i < 8 * kValueChunks; ++i) {
      const int chunk = i / 8, element = i % 8;
      const auto of_two_keys = [&](int half) {
        return __byte_perm(values[half][0][chunk].lane[element / 2], values[half][1][chunk].lane[element / 2],
                           element % 2 == 0 ? 0x5410 : 0x7632);
      };
      UNROLLED for (F32& total : totals[chunk][element]) total *= fading;
      multiply(totals[chunk][element], weights[0], weights[1], of_two_keys(0), of_two_keys(1));
    }
  }

  NDG_INLINE void store(Partial<Rows, ValueFeatures>& to) const {
    const F32 of_row = sum_across_lanes<1, 4>(sum);
    if (own_row() >= Rows) return;
    UNROLLED for (int i = 0; i < 16 * kValueChunks; ++i) {
      const int feature = i / 16 * 64 + in_quad() * 16 + i % 16;
      if (feature < ValueFeatures) to.set(own_row(), feature, {largest, of_row, totals[i / 16][i % 8][i % 16 / 8]});
    }
  }
};
