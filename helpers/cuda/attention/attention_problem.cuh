// What the kernels of flash attention and of its gradients share: their operands, the order of their blocks, and the
// masks. attention.h says what each operand means.

struct Absent {};

constexpr F32 kLog2OfE = 1.44269504F;

// Names one matrix of the batch.
struct Head {
  U32 outer, batch, head;
};

struct Place {
  Head head;
  int rank;
};

// This has a bit for each of a lane's scores.
using ScoreBits = U64;

template <typename T>
struct Operand {
  T* data;
  I64 outer_step, batch_step, head_step, row_step, column_step;

  NDG_INLINE T* row(const Head& at, int index) const {
    return data + at.outer * outer_step + at.batch * batch_step + at.head * head_step + index * row_step;
  }
};

// Says where a tile of scores begins. If it is transposed, its rows are keys and its columns are queries.
template <bool IsTransposed>
struct Corner {
  Head head;
  int row, column;
};

// The masks are in pairs if each has contiguous rows that are aligned to two elements.
template <typename Element, int HeadFeatures, int HeadValueFeatures, typename Bias, bool Selects, typename Offset,
          bool Drops, bool MasksAreInPairs>
struct AttentionProblem {
  using T = Element;
  static constexpr int kFeatures = HeadFeatures, kValueFeatures = HeadValueFeatures;
  static constexpr bool kHasBias = !kIsSame<Bias, Absent>, kHasOffsets = !kIsSame<Offset, Absent>;

  Operand<const T> queries, keys, values;
  Operand<T> result;
  Operand<const I32> ranges;
  Operand<const Bias> bias;
  Operand<const U8> kept;
  Operand<const Offset> offsets;
  Operand<const U8> survivors;
  Operand<F32> statistics;
  I64 matrices, batch_size, heads, group, query_count, key_count, band_first, band_last, zeroes_nan;
  I64 tasks_in_matrix, heads_in_section;
  FloatField scale, dropout_scale;
  CacheLengths cache;  // If the keys are those of a KV cache, `key_count` is only the room in that.

  // Finds a task's matrix, and its rank among the tasks of that. The matrices are taken in sections that fit the L2
  // cache. Within one, all the tasks of a rank come before the next, so the longest can be first.
  NDG_INLINE Place place_of(U32 task) const {
    const U32 first = task / (U32(heads_in_section) * U32(tasks_in_matrix)) * U32(heads_in_section);
    const U32 width = min(U32(heads_in_section), U32(matrices) - first), within = task - first * U32(tasks_in_matrix);
    const U32 matrix = first + within % width, example = matrix / U32(heads);
    return {{example / U32(batch_size), example % U32(batch_size), matrix % U32(heads)}, int(within / width)};
  }

  NDG_INLINE Head key_head(const Head& at) const { return {at.outer, at.batch, at.head / U32(group)}; }

  NDG_INLINE int keys_of(const Head& at) const {
    return cache.lengths != nullptr ? cache.length(at.batch) : int(key_count);
  }

  // A query past the end stands for the last.
  NDG_INLINE KeyRange seen_by(const Head& at, int query) const {
    query = min(query, int(query_count) - 1);
    if (cache.lengths != nullptr) return cache.seen_by(query, keys_of(at));
    if (kHasBias && ranges.data != nullptr)
      return {ranges.row(at, query)[0], ranges.row(at, query)[ranges.column_step]};
    return {max(query + int(band_first), 0), min(query + int(band_last), int(key_count) - 1) + 1};
  }

  NDG_INLINE bool needs_bias(const Head& at, int query) const {
    return kHasBias &&
           (ranges.data == nullptr || ranges.row(at, min(query, int(query_count) - 1))[2 * ranges.column_step] != 0);
  }

  // Holds the rows or the columns that a block must go through. Each of its warps finds the same.
  struct Span {
    int begin = 1 << 30, end = 0;
    bool needs_bias = false;

    NDG_INLINE void include(int first, int after_last, bool is_biased) {
      begin = min(begin, first);
      end = max(end, after_last);
      needs_bias |= is_biased;
    }

    // It begins at a multiple of 4, so that pairs and chunks are aligned.
    NDG_INLINE Span over_warp() const {
      return {-max_over_warp(-begin) & ~3, max_over_warp(end), __any_sync(kWholeWarp, needs_bias) != 0};
    }
  };

  template <int Count>
  NDG_INLINE Span keys_seen_by(const Head& at, int first_query) const {
    Span span;
    UNROLLED for (int i = 0; i < Count; i += kWarp) {
      const int query = first_query + min(i + own_lane(), Count - 1);
      const KeyRange seen = seen_by(at, query);
      span.include(seen.begin, seen.end, needs_bias(at, query));
    }
    return span.over_warp();
  }

  NDG_INLINE Span queries_that_see(const Head& at, int first_key, int count) const {
    if (!kHasBias || ranges.data == nullptr) {
      const I64 end = min(first_key + count - band_first, query_count);
      return {max(first_key - int(band_last), 0) & ~3, int(end), kHasBias};
    }
    Span span;
    for (int query = own_lane(); query < int(query_count); query += kWarp) {
      const KeyRange seen = seen_by(at, query);
      if (seen.begin < first_key + count && seen.end > first_key) span.include(query, query + 1, needs_bias(at, query));
    }
    return span.over_warp();
  }

  // Calls visit(score, element, bit) with a mask's element for each score. Past the mask's edge, any element will do.
  template <typename M, bool IsTransposed, int Groups, typename Visit>
  NDG_INLINE void with_mask(const Operand<const M>& mask, const Corner<IsTransposed>& at, F32 (&scores)[Groups][4],
                            const Visit& visit) const {
    const int rows = int(IsTransposed ? key_count : query_count), columns = int(IsTransposed ? query_count : key_count);
    const I64 down = IsTransposed ? mask.column_step : mask.row_step;
    const I64 across = IsTransposed ? mask.row_step : mask.column_step;
    UNROLLED for (int half = 0; half < 2; ++half) {
      const M* line = mask.row(at.head, 0) + min(at.row + own_row() + 8 * half, rows - 1) * down;
      UNROLLED for (int group = 0; group < Groups; ++group) {
        const int column = at.column + group * 8 + own_column();
        Pack<M, 2> pair;
        if constexpr (MasksAreInPairs && !IsTransposed) {
          pair = *reinterpret_cast<const Pack<M, 2>*>(line + min(column, columns - 2));
        } else {
          pair = {line[min(column, columns - 1) * across], line[min(column + 1, columns - 1) * across]};
        }
        UNROLLED for (int i = 2 * half; i < 2 * half + 2; ++i)
            visit(scores[group][i], pair.lane[i % 2], ScoreBits{1} << (4 * group + i));
      }
    }
  }

  // Scales dot products, and adds the masks. Returns a bit for each, which is set if the bias has replaced it.
  template <bool IsTransposed, int Groups>
  NDG_INLINE ScoreBits make_scores(F32 (&dots)[Groups][4], const Corner<IsTransposed>& at, bool adds_bias) const {
    ScoreBits replaced = 0;
    if constexpr (kHasOffsets) {
      with_mask(offsets, at, dots,
                [&](F32& dot, Offset offset, ScoreBits) { dot = fmaf(dot, scale.value, widen(offset)); });
    }
    if constexpr (kHasBias) {
      if (adds_bias) {
        // Adding -inf would not hide a NaN.
        if (Selects) with_mask(kept, at, dots, [&](F32&, U8 flag, ScoreBits bit) { replaced |= flag == 0 ? bit : 0; });
        with_mask(bias, at, dots, [&](F32& dot, Bias term, ScoreBits bit) {
          dot = fmaf((replaced & bit) != 0 ? 0 : dot, kHasOffsets ? 1 : scale.value, widen(term));
        });
      }
    }
    return replaced;
  }

  // Where there is nothing to add, make_scores leaves the scale to the exponential. This returns what is left.
  NDG_INLINE F32 scale_left(bool adds_bias) const { return kHasOffsets || (kHasBias && adds_bias) ? 1 : scale.value; }

  // Returns a bit for each weight, which is set if dropout takes it.
  template <bool IsTransposed, int Groups>
  NDG_INLINE ScoreBits find_dropped(F32 (&weights)[Groups][4], const Corner<IsTransposed>& at) const {
    ScoreBits dropped = 0;
    if (Drops) with_mask(survivors, at, weights, [&](F32&, U8 flag, ScoreBits bit) { dropped |= flag == 0 ? bit : 0; });
    return dropped;
  }

  NDG_INLINE F32 survivor_factor() const { return Drops ? dropout_scale.value : 1; }
};

template <int Groups>
NDG_INLINE void zero_where(ScoreBits bits, F32 (&fragments)[Groups][4]) {
  for_each_element(fragments, [&](F32& element, int half, int column) {
    if ((bits >> (column / 8 * 4 + 2 * half + column % 2) & 1) != 0) element = 0;
  });
}

// Replaces the scores of the keys that a lane's two queries do not see. Most tiles have none.
template <int Groups>
NDG_INLINE void hide_unseen(F32 (&scores)[Groups][4], const KeyRange (&seen)[2], int first_key, F32 hidden) {
  const bool sees_all =
      max(seen[0].begin, seen[1].begin) <= first_key && min(seen[0].end, seen[1].end) >= first_key + 8 * Groups;
  if (__all_sync(kWholeWarp, sees_all)) return;
  const int own = first_key + own_column();
  for_each_element(scores, [&](F32& score, int half, int column) {
    if (column < seen[half].begin - own || column >= seen[half].end - own) score = hidden;
  });
}

template <typename Problem, int Rows>
struct KeysAndValues {
  Tile<typename Problem::T, Rows, Problem::kFeatures> keys;
  Tile<typename Problem::T, Rows, Problem::kValueFeatures> values;

  template <int Threads>
  NDG_INLINE void start_loading(const Problem& problem, const Head& key_head, int first, int end) {
    keys.template start_loading<Threads>(problem.keys.row(key_head, first), problem.keys.row_step, end - first);
    values.template start_loading<Threads>(problem.values.row(key_head, first), problem.values.row_step, end - first);
  }
};
