// Attention for a few queries, as in flash decoding. It is bound by memory, so the keys and values are read once, where
// they lie, for all the heads that share them. Threads take spans of the keys, and the spans' results are then merged.
#include <cmath>

#include "helpers/cpu/attention/attention.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/attention/few_queries_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/attention/softmax_rows-inl.h"
#include "helpers/cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

using enum Attention::Role;

constexpr int64_t kMaxQueries = 4;
constexpr int64_t kKeysInTile = 16;
// The spans follow from the length alone, so the thread count never changes a sum.
constexpr int64_t kMinSpan = 64;
constexpr int64_t kMaxSpans = 16;
constexpr int64_t kElementsPerThread = 1 << 12;

// Gives the sum of each vector's lanes, in the lane of its number.
template <size_t Count>
HWY_INLINE Vector sums_of(const std::array<Vector, Count>& vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    std::array<Vector, Count / 2> halved;
#pragma GCC unroll 8
    for (size_t i = 0; i < Count / 2; ++i) {
      const hn::DFromV<std::decay_t<decltype(vectors[i])>> floats;
      halved[i] = hn::Add(ConcatEven(floats, vectors[2 * i + 1], vectors[2 * i]),
                          ConcatOdd(floats, vectors[2 * i + 1], vectors[2 * i]));
    }
    return sums_of(halved);
  }
}

// These are keys or values.
template <typename T>
struct Rows {
  const T* first;
  int64_t stride;
  int64_t features;

  HWY_INLINE const T* operator[](int64_t row) const { return first + row * stride; }

  // Each of the queries that share a tile fetches its part of a later one, which keeps the memory busy throughout.
  HWY_INLINE void prefetch(int64_t tile, int64_t query, int64_t queries) const {
    constexpr int64_t kElementsInLine = 64 / sizeof(T);
    for (int64_t row = query; row < kKeysInTile; row += queries) {
      for (int64_t k = 0; k < features; k += kElementsInLine) __builtin_prefetch((*this)[tile + row] + k, 0, 3);
    }
  }
};

// The last key stands for those that are missing from a vector.
template <typename T>
HWY_INLINE Vector products(const float* query, const Rows<T>& keys, int64_t first, int64_t count) {
  std::array<Vector, kLanes> totals;
  totals.fill(splat(0));
  for (int64_t k = 0; k < keys.features; k += kLanes) {
    const int64_t left = keys.features - k;
    const Vector own = load(query + k, left);
    if (count >= kLanes && left >= kLanes) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) totals[i] = hn::MulAdd(own, load_widened(keys[first + i] + k), totals[i]);
      continue;
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i)
      totals[i] = hn::MulAdd(own, load_widened(keys[first + std::min(i, count - 1)] + k, left), totals[i]);
  }
  return sums_of(totals);
}

template <typename T>
HWY_INLINE void add_weighted(const float* weights, const Rows<T>& values, Range keys, float* mean) {
  constexpr int64_t kVectors = 4;
  int64_t k = 0;
  for (; k + kVectors * kLanes <= values.features; k += kVectors * kLanes) {
    std::array<Vector, kVectors> totals;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors; ++i) totals[i] = load(mean + k + i * kLanes);
    for (int64_t key = keys.begin; key < keys.end; ++key) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kVectors; ++i)
        totals[i] = hn::MulAdd(splat(weights[key]), load_widened(values[key] + k + i * kLanes), totals[i]);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors; ++i) store(totals[i], mean + k + i * kLanes);
  }
  for (; k < values.features; k += kLanes) {
    const int64_t left = values.features - k;
    Vector total = load(mean + k, left);
    for (int64_t key = keys.begin; key < keys.end; ++key)
      total = hn::MulAdd(splat(weights[key]), load_widened(values[key] + k, left), total);
    store(total, mean + k, left);
  }
}

class Spans {
 public:
  Spans(const Attention& problem, std::byte* const* arrays)
      : problem_(problem),
        arrays_(arrays),
        heads_(element_count(problem.batch)),
        group_(!problem.batch.empty() && problem.operands[Keys].batch_strides.back() == 0 &&
                       problem.operands[Values].batch_strides.back() == 0
                   ? problem.batch.back()
                   : 1),
        span_(std::max(kMinSpan, ceil_divide(problem.max_length(), kMaxSpans * kKeysInTile) * kKeysInTile)),
        count_(ceil_divide(problem.max_length(), span_)),
        partials_(Device::cpu(), DType::Float32, {heads_ * problem.queries, kMaxSpans, problem.value_features + 2}) {}

  void run() const {
    const int64_t elements = std::min(span_, problem_.keys) * (problem_.features + problem_.value_features);
    parallel_for(heads_ / group_ * count_, ceil_divide(kElementsPerThread, elements), [&](int64_t begin, int64_t end) {
      with_elements(problem_.cache_dtype, arrays_[Keys], [&](const auto* keys) HWY_ATTR {
        for (int64_t task = begin; task < end; ++task) attend(keys, task / count_ * group_, task % count_);
      });
    });
    parallel_for(heads_, ceil_divide(4 * kElementsPerThread, count_ * problem_.value_features),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t row = begin * problem_.queries; row < end * problem_.queries; ++row) merge(row);
                 });
  }

 private:
  // A span's result for one query is its largest score, the sum of its weights, and then the mean of its values.
  float* partial(int64_t row, int64_t span) const {
    return partials_.as<float>() + (row * kMaxSpans + span) * (problem_.value_features + 2);
  }

  // Rows count the queries of all the heads. The result is null for an operand that is absent.
  template <typename T = float>
  T* row_of(Attention::Role operand, int64_t row) const {
    if (arrays_[operand] == nullptr) return nullptr;
    return reinterpret_cast<T*>(arrays_[operand]) + problem_.start(operand, row / problem_.queries) +
           row % problem_.queries * problem_.operands[operand].row_stride;
  }

  // Returns the keys of a span that a query sees, counted from the span's first.
  Range seen_by(int64_t row, int64_t length, Range span) const {
    const Range visible = problem_.visible(row % problem_.queries, length);
    return {std::clamp(visible.begin, span.begin, span.end) - span.begin,
            std::clamp(visible.end, span.begin, span.end) - span.begin};
  }

  // The scores become weights that add up to 1, or zeros if the span has no weight or a NaN.
  void weigh(int64_t row, float* scores, int64_t first, Range seen, float* result) const {
    float* own = scores + seen.begin;
    if (const auto* kept = row_of<uint8_t>(Kept, row)) clear_masked(own, seen.size(), kept + first + seen.begin);
    const float* bias = row_of(Bias, row);
    result[0] = score(own, seen.size(), problem_.scale, bias != nullptr ? bias + first + seen.begin : nullptr);
    result[1] = exponentiate(own, seen.size(), result[0] == -kInfinity ? 0 : result[0]);
    result[1] > 0 ? normalize(own, seen.size(), result[1]) : void(std::fill_n(own, seen.size(), 0));
  }

  template <typename T>
  HWY_FLATTEN void attend(const T* all_keys, int64_t head, int64_t number) const {
    const int64_t length = problem_.length(head);
    const Range span = {std::min(number * span_, length), std::min((number + 1) * span_, length)};
    const int64_t first_row = head * problem_.queries;
    const int64_t rows = group_ * problem_.queries;
    const int64_t key_stride = problem_.operands[Keys].column_stride;
    const int64_t value_stride = problem_.operands[Values].row_stride;
    const Rows<T> keys{all_keys + problem_.start(Keys, head) + span.begin * key_stride, key_stride, problem_.features};
    const Rows<T> values{
        reinterpret_cast<const T*>(arrays_[Values]) + problem_.start(Values, head) + span.begin * value_stride,
        value_stride, problem_.value_features};
    const int64_t stride = span_ + kLanes;
    auto* scores = reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Tiles, rows * stride * sizeof(float)));
    SmallVector<const float*, 32> queries;
    SmallVector<Range, 32> seen;
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      queries.push_back(row_of(Queries, row));
      seen.push_back(seen_by(row, length, span));
    }
    const Range read = {seen.front().begin, seen.back().end};
    for (int64_t tile = read.begin; tile < read.end; tile += kKeysInTile) {
      for (int64_t row = 0; row < rows; ++row) {
        tile + kKeysInTile < read.end ? keys.prefetch(tile + kKeysInTile, row, rows)
                                      : values.prefetch(read.begin, row, rows);
        for (int64_t key = tile; key < std::min(tile + kKeysInTile, read.end); key += kLanes)
          store(products(queries[row], keys, key, read.end - key), scores + row * stride + key);
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      float* result = partial(first_row + row, number);
      weigh(first_row + row, scores + row * stride, span.begin, seen[row], result);
      std::fill_n(result + 2, values.features, 0);
    }
    for (int64_t tile = read.begin; tile < read.end; tile += kKeysInTile) {
      for (int64_t row = 0; row < rows; ++row) {
        (tile + kKeysInTile < read.end ? values : keys).prefetch(tile + kKeysInTile, row, rows);
        add_weighted(scores + row * stride, values,
                     {std::max(tile, seen[row].begin), std::min(tile + kKeysInTile, seen[row].end)},
                     partial(first_row + row, number) + 2);
      }
    }
  }

  void merge(int64_t row) const {
    float largest = -kInfinity;
    for (int64_t span = 0; span < count_; ++span) largest = std::max(largest, partial(row, span)[0]);
    std::array<float, kMaxSpans> shares{};
    float total = 0;
    for (int64_t span = 0; span < count_; ++span)
      total += shares[span] = partial(row, span)[1] * std::exp(partial(row, span)[0] - largest);
    for (float& share : shares) share = problem_.nan_to_zero && std::isnan(total) ? 0 : share / total;
    float* result = row_of(Result, row);
    for (int64_t k = 0; k < problem_.value_features; k += kLanes) {
      const int64_t left = problem_.value_features - k;
      Vector mean = splat(0);
      for (int64_t span = 0; span < count_; ++span)
        mean = hn::MulAdd(splat(shares[span]), load(partial(row, span) + 2 + k, left), mean);
      store(mean, result + k, left);
    }
  }

  const Attention& problem_;
  std::byte* const* arrays_;
  int64_t heads_;
  int64_t group_;  // So many heads in a row have the same keys and values.
  int64_t span_;
  int64_t count_;
  Scratch partials_;
};

}  // namespace

bool attend_in_spans(const Attention& problem, std::byte* const* arrays) {
  const bool has_adjacent_features = problem.operands[Queries].column_stride == 1 &&
                                     problem.operands[Keys].row_stride == 1 &&
                                     problem.operands[Values].column_stride == 1;
  if (problem.queries > kMaxQueries || !has_adjacent_features ||
      (problem.lengths == nullptr && problem.keys < kMinSpan))
    return false;
  Spans(problem, arrays).run();
  return true;
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

bool attend_with_few_queries(const Attention& problem, std::byte* const* arrays) {
  return NDG_DISPATCH(attend_in_spans)(problem, arrays);
}

}  // namespace ndg::core::helpers::cpu
#endif
