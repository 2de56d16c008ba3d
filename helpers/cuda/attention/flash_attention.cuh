// Flash attention. It never stores its scores: a block takes its queries through the keys a tile at a time, with an
// online softmax that rescales the totals when a row's max grows. It skips the tiles that none of its queries sees.

template <typename Problem, int Rows, int Columns>
struct FlashAttention {
  using T = typename Problem::T;
  using Products = decltype(best_products<T, Rows, Columns>());
  using Scores = F32[Columns / 8][4];
  using Totals = TotalsOf<Products, Problem::kValueFeatures>;
  using Stage = KeysAndValues<Problem, Columns>;
  static constexpr int kRows = Rows, kColumns = Columns;

  struct Operands {
    Problem problem;
  };

  union Own {
    Tile<T, Rows, Problem::kFeatures> queries;
    Tile<T, Rows, Problem::kValueFeatures> result;
  };

  const Problem& problem;
  Head head, key_head;
  int first_query;
  typename Problem::Span span;

  // Under a causal mask, the last queries have the most work.
  NDG_INLINE FlashAttention(const Operands& operands, U32 index) : problem(operands.problem) {
    const Place place = problem.place_of(index);
    head = place.head;
    key_head = problem.key_head(head);
    first_query = (int(problem.tasks_in_matrix) - 1 - place.rank) * Rows;
  }

  NDG_INLINE auto find_span() const { return problem.template keys_seen_by<Rows>(head, first_query); }

  NDG_INLINE int queries_left() const { return int(problem.query_count) - first_query; }

  template <int Threads>
  NDG_INLINE void load_own(Own& own) const {
    own.queries.template start_loading<Threads>(problem.queries.row(head, first_query), problem.queries.row_step,
                                                queries_left());
  }

  template <int Threads>
  NDG_INLINE void load(Stage& stage, int first) const {
    stage.template start_loading<Threads>(problem, key_head, first, span.end);
  }

  // A lane's sums cover only its own columns.
  struct Softmax {
    F32 largest[2] = {minus_infinity(), minus_infinity()};
    F32 sums[2] = {};
    F32 fading[2];

    NDG_INLINE void rescale(Totals& totals) const {
      if (__all_sync(kWholeWarp, fading[0] == 1 && fading[1] == 1)) return;
      for_each_element(totals, [&](F32& total, int half, int) { total *= fading[half]; });
    }

    // The scores, which are yet to be multiplied by `scale`, become weights.
    NDG_INLINE void exponentiate(Scores& scores, F32 scale) {
      const F32 factor = scale * kLog2OfE;
      F32 shifts[2];
      UNROLLED for (int half = 0; half < 2; ++half) {
        F32 top = largest[half];
        UNROLLED for (const auto& group : scores) top = fmaxf(top, fmaxf(group[2 * half], group[2 * half + 1]));
        top = max_across_lanes<1, 4>(top);
        shifts[half] = top == minus_infinity() ? 0 : top;
        fading[half] = quick_exp2((largest[half] - shifts[half]) * factor);
        largest[half] = top;
        sums[half] *= fading[half];
      }
      // One instruction can shift and scale, if rounding the scaled shift changes less than rounding to a half does.
      constexpr F32 kMaxScaledShift = 1024;
      if (kIsSame<T, F32> ||
          __any_sync(kWholeWarp, fmaxf(fabsf(shifts[0]), fabsf(shifts[1])) * factor > kMaxScaledShift)) {
        for_each_element(scores, [&](F32& score, int half, int) { score -= shifts[half]; });
        shifts[0] = shifts[1] = 0;
      }
      for_each_element(scores, [&](F32& score, int half, int) {
        sums[half] += score = quick_exp2(fmaf(score, factor, -shifts[half] * factor));
      });
    }
  };

  // A row whose weights are made zeros has an infinite log-sum-exp, from which the gradients find zeros again.
  NDG_INLINE void normalize(Totals& totals, const Softmax& softmax, F32 scale) const {
    UNROLLED for (int half = 0; half < 2; ++half) {
      const F32 sum = sum_across_lanes<1, 4>(softmax.sums[half]);
      const F32 factor = problem.survivor_factor() / sum;
      const bool is_zero = problem.zeroes_nan != 0 && !(sum > 0);
      UNROLLED for (auto& group : totals) {
        UNROLLED for (int i = 2 * half; i < 2 * half + 2; ++i) group[i] = is_zero ? 0 : group[i] * factor;
      }
      const int query = first_query + own_row() + 8 * half;
      if (problem.statistics.data == nullptr || query >= problem.query_count || own_column() != 0) continue;
      const F32 top = softmax.largest[half] * scale, log_sum = logf(sum), whole = top + log_sum;
      F32* statistics = problem.statistics.row(head, query);
      statistics[0] = is_zero ? -minus_infinity() : whole;
      statistics[problem.statistics.column_step] = is_zero ? 0 : top - whole + log_sum;
    }
  }

  template <typename Pipe>
  NDG_INLINE void run(Own& own, Pipe& pipe) const {
    const KeyRange seen[2] = {problem.seen_by(head, first_query + own_row()),
                              problem.seen_by(head, first_query + own_row() + 8)};
    const F32 scale = problem.scale_left(span.needs_bias);
    Totals totals = {};
    Softmax softmax;
    for (int first = span.begin; first < span.end; first += Columns) {
      const Corner<false> corner{head, first_query, first};
      Stage& stage = pipe.next();
      Scores scores;
      Products::start_dots(scores, own.queries, stage.keys);
      pipe.load_ahead();
      const ScoreBits dropped = problem.find_dropped(scores, corner);
      Products::template finish<0>(scores);
      problem.make_scores(scores, corner, span.needs_bias);
      hide_unseen(scores, seen, first, minus_infinity());
      softmax.exponentiate(scores, scale);
      softmax.rescale(totals);
      zero_where(dropped, scores);
      Products::start_mixing(totals, scores, stage.values);
      Products::template finish<0>(totals);
    }
    normalize(totals, softmax, scale);
    pipe.drain();
    own.result.store(totals, problem.result.row(head, first_query), problem.result.row_step, queries_left());
  }
};
