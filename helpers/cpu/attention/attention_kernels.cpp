// Memory-efficient attention, tiled over queries as flash attention is. A block of queries meets all the keys at once,
// so its scores stay in the cache and the softmax needs no online rescaling.
#include <algorithm>
#include <cmath>
#include "helpers/cpu/attention/attention.h"

#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/attention/attention_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/attention/softmax_rows-inl.h"
#include "helpers/cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

using enum Attention::Role;

constexpr int64_t kMultipliesPerThread = 1 << 16;
constexpr int64_t kScoresInBlock = 1 << 12;  // A block has two strips of queries, or more if the keys are few.
constexpr int64_t kRowsInSoftmax = 6;

// Each thread has one of these, which keeps the packed keys and values of its current head.
class Heads {
 public:
  Heads(const Attention& problem, std::byte* const* arrays, int64_t block_rows, int64_t max_keys)
      : problem_(problem),
        arrays_(arrays),
        padded_features_(in_panels(problem.value_features)),
        score_stride_(spread_stride(in_panels(max_keys) + kLanes)),
        keys_(workspace(
            WorkspaceUse::Panels,
            in_panels(max_keys) * problem.features + padded_features_ * max_keys +
                (is_half(problem.cache_dtype) ? max_keys * std::max(problem.features, problem.value_features) : 0))),
        values_(keys_ + in_panels(max_keys) * problem.features),
        widened_(values_ + padded_features_ * max_keys),
        scores_(workspace(WorkspaceUse::Tiles, block_rows * (score_stride_ + padded_features_ + problem.features))),
        totals_(scores_ + block_rows * score_stride_),
        queries_(totals_ + block_rows * padded_features_) {}

  void run(int64_t head, int64_t first, int64_t rows) {
    if (head != head_) start(head);
    const Matrix queries = queries_from(first, rows);
    const int64_t keys = problem_.visible(first + rows - 1, length_).end;
    multiply(queries.data, queries.row_stride, rows, {keys_, problem_.features}, problem_.features, in_panels(keys),
             scores_, score_stride_);
    for (int64_t row = 0; row < rows; row += kRowsInSoftmax)
      softmax(first, {row, std::min(rows, row + kRowsInSoftmax)}, keys);
    if (padded_features_ == problem_.value_features) {
      return multiply(scores_, score_stride_, rows, {values_, length_}, keys, padded_features_, row_of(Result, first),
                      problem_.operands[Result].row_stride);
    }
    multiply(scores_, score_stride_, rows, {values_, length_}, keys, padded_features_, totals_, padded_features_);
    for (int64_t row = 0; row < rows; ++row) {
      float* to = row_of(Result, first + row);
      for (int64_t k = 0; k < problem_.value_features; k += kLanes)
        store(load(totals_ + row * padded_features_ + k), to + k, problem_.value_features - k);
    }
  }

 private:
  struct Panels {
    const float* first;
    int64_t depth;
  };

  static int64_t in_panels(int64_t columns) { return ceil_divide(columns, kPanelWidth) * kPanelWidth; }

  static float* workspace(WorkspaceUse use, int64_t count) {
    return reinterpret_cast<float*>(thread_workspace(use, count * sizeof(float)));
  }

  // Rows a multiple of 1 KiB apart would evict each other from the first-level cache.
  Matrix queries_from(int64_t first, int64_t rows) const {
    const Attention::Operand& layout = problem_.operands[Queries];
    if (layout.column_stride == 1 && layout.row_stride % 256 != 0)
      return {row_of(Queries, first), layout.row_stride, 1};
    const int64_t features = problem_.features;
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = row_of(Queries, first + row);
      float* to = queries_ + row * features;
      for (int64_t k = 0; layout.column_stride == 1 && k < features; k += kLanes)
        store(load(from + k, features - k), to + k, features - k);
      for (int64_t k = 0; layout.column_stride != 1 && k < features; ++k) to[k] = from[k * layout.column_stride];
    }
    return {queries_, features, 1};
  }

  // Each stage is done for several rows, so that none waits for the reduction before it.
  void softmax(int64_t first, Range rows, int64_t keys) const {
    std::array<float, kRowsInSoftmax> found{};
    const auto for_each_row = [&](const auto& stage) HWY_ATTR {
      for (int64_t row = rows.begin; row < rows.end; ++row)
        stage(first + row, scores_ + row * score_stride_, problem_.visible(first + row, length_),
              found[row - rows.begin]);
    };
    for_each_row([&](int64_t query, float* scores, Range seen, float& largest) HWY_ATTR {
      if (const auto* kept = row_of<uint8_t>(Kept, query)) clear_masked(scores, seen.end, kept);
      const float* bias = row_of(Bias, query);
      largest = score(scores + seen.begin, seen.size(), problem_.scale, bias != nullptr ? bias + seen.begin : nullptr);
    });
    for_each_row([&](int64_t, float* scores, Range seen, float& sum)
                     HWY_ATTR { sum = exponentiate(scores + seen.begin, seen.size(), sum); });
    for_each_row([&](int64_t, float* scores, Range seen, float& sum) HWY_ATTR {
      if (problem_.nan_to_zero && std::isnan(sum)) seen = {};
      normalize(scores + seen.begin, seen.size(), sum);
      std::fill(scores, scores + seen.begin, 0);
      std::fill(scores + seen.end, scores + keys, 0);
    });
  }

  // Returns null for an operand that is absent.
  template <typename T = float>
  T* row_of(Attention::Role operand, int64_t row) const {
    if (arrays_[operand] == nullptr) return nullptr;
    return reinterpret_cast<T*>(arrays_[operand]) + starts_[operand] + row * problem_.operands[operand].row_stride;
  }

  // The heads of a group have the same keys and values, which are packed once.
  void start(int64_t head) {
    const std::array packed = {starts_[Keys], starts_[Values], length_};
    head_ = head;
    length_ = problem_.length(head);
    for (size_t operand = 0; operand < starts_.size(); ++operand)
      starts_[operand] = arrays_[operand] != nullptr ? problem_.start(static_cast<Attention::Role>(operand), head) : 0;
    if (packed == std::array{starts_[Keys], starts_[Values], length_}) return;
    pack(Keys, problem_.features, length_, keys_);
    pack(Values, length_, problem_.value_features, values_);
  }

  // A cache's rows follow each other.
  const float* as_floats(Attention::Role operand, int64_t count) const {
    if (!is_half(problem_.cache_dtype)) return row_of(operand, 0);
    with_elements(problem_.cache_dtype, arrays_[operand], [&](const auto* elements) HWY_ATTR {
      for (int64_t i = 0; i < count; i += kLanes)
        store(load_widened(elements + starts_[operand] + i, count - i), widened_ + i, count - i);
    });
    return widened_;
  }

  void pack(Attention::Role operand, int64_t depth, int64_t columns, float* panels) const {
    const Attention::Operand& layout = problem_.operands[operand];
    const float* matrix = as_floats(operand, depth * columns);
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      pack_panel(matrix + column * layout.column_stride, layout.row_stride, layout.column_stride, depth,
                 std::min(kPanelWidth, columns - column), panels + column * depth);
    }
  }

  void multiply(const float* a, int64_t a_stride, int64_t rows, Panels panels, int64_t depth, int64_t columns,
                float* result, int64_t result_stride) const {
    const int64_t height = kernels_.strip_height(rows);
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      for (int64_t row = 0; row < rows; row += height) {
        kernels_.whole[std::min(height, rows - row)]({a + row * a_stride, a_stride,
                                                      panels.first + column * panels.depth, depth,
                                                      result + row * result_stride + column, result_stride});
      }
    }
  }

  const MicroKernels& kernels_ = micro_kernels();
  const Attention& problem_;
  std::byte* const* arrays_;
  int64_t padded_features_;
  int64_t score_stride_;
  float* keys_;
  float* values_;
  float* widened_;
  float* scores_;
  float* totals_;
  float* queries_;
  int64_t head_ = -1;
  int64_t length_ = -1;
  std::array<int64_t, OperandCount> starts_{};  // These are the offsets of the head's matrices.
};

}  // namespace

void attend_in_blocks(const Attention& problem, std::byte* const* arrays) {
  const int64_t keys = problem.max_length();
  const int64_t strip = micro_kernels().max_rows;
  const int64_t max_height = std::clamp<int64_t>(kScoresInBlock / keys / strip, 2, 6) * strip;
  const int64_t height = ceil_divide(problem.queries, ceil_divide(problem.queries, max_height));
  const int64_t blocks = ceil_divide(problem.queries, height);
  const int64_t per_block = std::min(height, problem.queries + 4) * keys * (problem.features + problem.value_features);
  const int64_t count = element_count(problem.batch) * blocks;
  const int64_t parts =
      std::clamp<int64_t>(count / ceil_divide(kMultipliesPerThread, per_block), 1, ThreadLimit::current());
  parallel_tasks(
      parts, [&](int64_t part) { return share(count, part, parts).size(); },
      [&](Tasks& tasks) {
        Heads heads(problem, arrays, height, keys);
        while (const std::optional<Tasks::Task> task = tasks.next()) {
          const int64_t block = share(count, task->part, parts).begin + task->number;
          const int64_t first = block % blocks * height;
          heads.run(block / blocks, first, std::min(height, problem.queries - first));
        }
      });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void attention(const Attention& problem, std::byte* const* arrays) {
  if (!attend_with_few_queries(problem, arrays)) NDG_DISPATCH(attend_in_blocks)(problem, arrays);
}

}  // namespace ndg::core::helpers::cpu
#endif
