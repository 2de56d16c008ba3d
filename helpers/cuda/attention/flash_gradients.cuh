// The gradients of flash attention, which find the weights again from the scores and each query's log-sum-exp.
//
// One kernel goes along the keys for the queries' gradient, and a second along the queries for the keys' and the
// values'. That repeats two of the five products, but no two blocks add to one result, so every run gives the same
// bits.

// The first kernel leaves these notes about each query for the second:
// - a weight is exp2((score - shift) log2(e) + offset), where the shift is 0 unless the scores may be huge;
// - the mean slope is the weighted mean of the weights' gradients, which softmax's gradient subtracts;
// - the last two are the range of keys that it sees.
enum Note { kShift, kOffset, kMeanSlope, kBegin, kEnd, kNotes };

union NoteValue {
  F32 number;
  int key;
};

template <typename Problem>
struct GradientOperands {
  using T = typename Problem::T;

  Problem problem;
  Operand<const T> of_result;
  Operand<T> of_queries, of_keys, of_values;
  NoteValue* notes;

  // Each kind of note has a row for a head's queries, of a whole number of chunks.
  NDG_INLINE int noted_queries() const { return (int(problem.query_count) + 3) & ~3; }

  NDG_INLINE NoteValue* notes_of(const Head& at, int note) const {
    return notes +
           (((at.outer * problem.batch_size + at.batch) * problem.heads + at.head) * kNotes + note) * noted_queries();
  }

  static NDG_INLINE bool shifts(bool adds_bias) {
    return kIsSame<T, F32> || Problem::kHasOffsets || (Problem::kHasBias && adds_bias);
  }

  // Makes weights of what make_scores has left. note(which, half, column) gives a note of an element's query.
  template <typename Scores, typename GetNote>
  NDG_INLINE void make_weights(Scores& scores, bool adds_bias, const GetNote& note) const {
    F32 scale = problem.scale_left(adds_bias);
    if (shifts(adds_bias)) {
      for_each_element(
          scores, [&](F32& score, int half, int column) { score = fmaf(score, scale, -note(kShift, half, column)); });
      scale = 1;
    }
    for_each_element(scores, [&](F32& score, int half, int column) {
      score = quick_exp2(fmaf(score, scale * kLog2OfE, note(kOffset, half, column)));
    });
  }

  template <int Rows>
  struct QueriesAndSlopes {
    Tile<T, Rows, Problem::kFeatures> queries;
    Tile<T, Rows, Problem::kValueFeatures> slopes;  // These are the result's gradient.

    template <int Threads>
    NDG_INLINE void start_loading(const GradientOperands& from, const Head& head, int first, int end) {
      queries.template start_loading<Threads>(from.problem.queries.row(head, first), from.problem.queries.row_step,
                                              end - first);
      slopes.template start_loading<Threads>(from.of_result.row(head, first), from.of_result.row_step, end - first);
    }
  };
};

template <typename Problem, int Rows, int Columns>
struct QueryGradients {
  using T = typename Problem::T;
  using Products = decltype(best_products<T, Rows, Columns>());
  using Operands = GradientOperands<Problem>;
  using Own = typename Operands::template QueriesAndSlopes<Rows>;
  using Stage = KeysAndValues<Problem, Columns>;
  static constexpr int kRows = Rows, kColumns = Columns;

  const Operands& operands;
  const Problem& problem = operands.problem;
  Head head, key_head;
  int first_query;
  typename Problem::Span span;

  NDG_INLINE QueryGradients(const Operands& all, U32 index) : operands(all) {
    const Place place = problem.place_of(index);
    head = place.head;
    key_head = problem.key_head(head);
    first_query = (int(problem.tasks_in_matrix) - 1 - place.rank) * Rows;
  }

  NDG_INLINE auto find_span() const { return problem.template keys_seen_by<Rows>(head, first_query); }

  template <int Threads>
  NDG_INLINE void load_own(Own& own) const {
    own.template start_loading<Threads>(operands, head, first_query, int(problem.query_count));
  }

  template <int Threads>
  NDG_INLINE void load(Stage& stage, int first) const {
    stage.template start_loading<Threads>(problem, key_head, first, span.end);
  }

  // The four lanes that share a query do this together.
  NDG_INLINE void take_notes(NoteValue (&notes)[kNotes], int query) const {
    constexpr int kChunk = 16 / sizeof(T);
    using Chunk = Pack<T, kChunk>;
    const int row = min(query, int(problem.query_count) - 1);
    F32 sum = 0;
    UNROLLED for (int first = 0; first < Problem::kValueFeatures / kChunk; first += 4) {
      const int index = first + own_lane() % 4;
      if (index >= Problem::kValueFeatures / kChunk) continue;
      const Chunk result = reinterpret_cast<const Chunk*>(problem.result.row(head, row))[index];
      const Chunk slope = reinterpret_cast<const Chunk*>(operands.of_result.row(head, row))[index];
      UNROLLED for (int i = 0; i < kChunk; ++i) sum = fmaf(widen(result.lane[i]), widen(slope.lane[i]), sum);
    }
    const F32* statistics = problem.statistics.row(head, row);
    const F32 whole = statistics[0], rest = statistics[problem.statistics.column_step];
    const F32 shift = Operands::shifts(problem.needs_bias(head, row)) ? whole : 0;
    const KeyRange seen = row == query && whole != -minus_infinity() ? problem.seen_by(head, row) : KeyRange{0, 0};
    notes[kShift].number = shift;
    notes[kOffset].number = (shift - whole - rest) * kLog2OfE;
    notes[kMeanSlope].number = sum_across_lanes<1, 4>(sum);
    notes[kBegin].key = seen.begin;
    notes[kEnd].key = seen.end;
    if (query >= operands.noted_queries() || own_column() != 0) return;
    UNROLLED for (int note = 0; note < kNotes; ++note) operands.notes_of(head, note)[query] = notes[note];
  }

  template <typename Pipe>
  NDG_INLINE void run(Own& own, Pipe& pipe) const {
    NoteValue notes[2][kNotes];
    KeyRange seen[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      take_notes(notes[half], first_query + own_row() + 8 * half);
      seen[half] = {notes[half][kBegin].key, notes[half][kEnd].key};
    }
    const auto note = [&](Note which, int half, int) { return notes[half][which].number; };

    TotalsOf<Products, Problem::kFeatures> totals = {};
    for (int first = span.begin; first < span.end; first += Columns) {
      const Corner<false> corner{head, first_query, first};
      F32 weights[Columns / 8][4], slopes[Columns / 8][4];
      Stage& stage = pipe.next();
      Products::start_dots(weights, own.queries, stage.keys);
      Products::start_dots(slopes, own.slopes, stage.values);
      pipe.load_ahead();
      const ScoreBits dropped = problem.find_dropped(weights, corner);
      Products::template finish<1>(weights);
      const ScoreBits replaced = problem.make_scores(weights, corner, span.needs_bias);
      operands.make_weights(weights, span.needs_bias, note);
      hide_unseen(weights, seen, first, 0);
      zero_where(replaced, weights);
      Products::template finish<0>(slopes);
      zero_where(dropped, slopes);
      for_each_element(weights, [&](F32& weight, int half, int column) {
        weight *=
            fmaf(slopes[column / 8][2 * half + column % 2], problem.survivor_factor(), -note(kMeanSlope, half, column));
      });
      Products::start_mixing(totals, weights, stage.keys);
      Products::template finish<0>(totals);
    }
    for_each_element(totals, [&](F32& total, int, int) { total *= problem.scale.value; });
    pipe.drain();
    own.queries.store(totals, operands.of_queries.row(head, first_query), operands.of_queries.row_step,
                      int(problem.query_count) - first_query);
  }
};

// The scores are transposed here. Wide heads take a launch for each of the two gradients, for want of registers.
template <typename Problem, int Rows, int Columns, bool FindsKeys, bool FindsValues>
struct KeyGradients {
  using T = typename Problem::T;
  using Products = decltype(best_products<T, Rows, Columns>());
  using Scores = F32[Columns / 8][4];
  using Operands = GradientOperands<Problem>;
  using Own = KeysAndValues<Problem, Rows>;
  static constexpr int kRows = Rows, kColumns = Columns;

  struct Stage : Operands::template QueriesAndSlopes<Columns> {
    alignas(16) NoteValue notes[kNotes][Columns];
  };

  const Operands& operands;
  const Problem& problem = operands.problem;
  Head head;
  int first_key;
  typename Problem::Span span;

  NDG_INLINE KeyGradients(const Operands& all, U32 index) : operands(all) {
    const Place place = problem.place_of(index);
    head = place.head;
    first_key = place.rank * Rows;
  }

  NDG_INLINE auto find_span() const { return problem.queries_that_see(head, first_key, Rows); }

  template <int Threads>
  NDG_INLINE void load_own(Own& own) const {
    own.template start_loading<Threads>(problem, problem.key_head(head), first_key, int(problem.key_count));
  }

  // A query past the end gets notes of zeros, and so sees no key.
  template <int Threads>
  NDG_INLINE void load(Stage& stage, int first) const {
    stage.template start_loading<Threads>(operands, head, first, span.end);
    constexpr int kChunks = Columns / 4;
    UNROLLED for (int turn = 0; turn < kNotes * kChunks; turn += Threads) {
      const U32 chunk = turn + threadIdx.x, note = chunk / kChunks, query = chunk % kChunks * 4;
      if (note < kNotes)
        start_copy(&stage.notes[note][query], operands.notes_of(head, note) + first + query,
                   first + int(query) < span.end);
    }
  }

  NDG_INLINE void zero_unseen(Scores& weights, const Stage& stage) const {
    const auto seen_by = [&](int column) {
      return KeyRange{stage.notes[kBegin][column].key, stage.notes[kEnd][column].key};
    };
    const int warp_first = first_key + own_warp() * kRowsInWarp;
    bool all_see = true;
    UNROLLED for (int i = 0; i < Columns; i += kWarp) {
      const KeyRange seen = seen_by(min(i + own_lane(), Columns - 1));
      all_see &= seen.begin <= warp_first && seen.end >= warp_first + kRowsInWarp;
    }
    if (__all_sync(kWholeWarp, all_see)) return;
    for_each_element(weights, [&](F32& weight, int half, int column) {
      if (!seen_by(own_column() + column).has(first_key + own_row() + 8 * half)) weight = 0;
    });
  }

  template <typename Pipe>
  NDG_INLINE void run(Own& own, Pipe& pipe) const {
    TotalsOf<Products, Problem::kFeatures> key_totals = {};
    TotalsOf<Products, Problem::kValueFeatures> value_totals = {};
    for (int first = span.begin; first < span.end; first += Columns) {
      const Corner<true> corner{head, first_key, first};
      Stage& stage = pipe.next();
      const auto note = [&](Note which, int, int column) {
        return reinterpret_cast<const Pack<F32, 2>*>(&stage.notes[which][own_column()])[column / 2].lane[column % 2];
      };
      Scores weights, slopes;
      Products::start_dots(weights, own.keys, stage.queries);
      if (FindsKeys) Products::start_dots(slopes, own.values, stage.slopes);
      pipe.load_ahead();
      const ScoreBits dropped = problem.find_dropped(weights, corner);
      Products::template finish<FindsKeys>(weights);
      const ScoreBits replaced = problem.make_scores(weights, corner, span.needs_bias);
      operands.make_weights(weights, span.needs_bias, note);
      zero_unseen(weights, stage);
      if (FindsValues) {
        Scores survivors;
        for_each_element(
            survivors, [&](F32& weight, int half, int column) { weight = weights[column / 8][2 * half + column % 2]; });
        zero_where(dropped, survivors);
        Products::start_mixing(value_totals, survivors, stage.slopes);
      }
      if (FindsKeys) {
        Products::template finish<FindsValues>(slopes);
        zero_where(dropped, slopes);
        for_each_element(slopes, [&](F32& slope, int half, int column) {
          slope = weights[column / 8][2 * half + column % 2] *
                  fmaf(slope, problem.survivor_factor(), -note(kMeanSlope, half, column));
        });
        zero_where(replaced, slopes);
        Products::start_mixing(key_totals, slopes, stage.queries);
        Products::template finish<0>(key_totals);
      }
      if (FindsValues) Products::template finish<0>(value_totals);
    }
    for_each_element(key_totals, [&](F32& total, int, int) { total *= problem.scale.value; });
    for_each_element(value_totals, [&](F32& total, int, int) { total *= problem.survivor_factor(); });
    pipe.drain();
    const int keys = int(problem.key_count) - first_key;
    if (FindsKeys) own.keys.store(key_totals, operands.of_keys.row(head, first_key), operands.of_keys.row_step, keys);
    if (FindsValues)
      own.values.store(value_totals, operands.of_values.row(head, first_key), operands.of_values.row_step, keys);
  }
};
