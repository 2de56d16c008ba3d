// Memory-efficient attention, tiled over queries as flash attention is. A block of queries meets all the keys at once,
// so its scores stay in the cache and the softmax needs no online rescaling.
#include <algorithm>
#include <cmath>
#include "helpers/cpu/attention/attention.h"

#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/attention/attention_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

using enum Attention::Role;

constexpr int64_t kMultipliesPerThread = 1 << 16;
constexpr int64_t kScoresInBlock = 1 << 12;  // A block has two strips of queries, or more if the keys are few.
constexpr int64_t kRowsInSoftmax = 6;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A product that is masked out may be anything, NaN included, so it is cleared before the bias is added.
void clear_masked(float* row, int64_t keys, const uint8_t* kept) {
  for (int64_t key = 0; key < keys; ++key) row[key] = kept[key] != 0 ? row[key] : 0;
}

// Turns a row of products into scores, and returns the largest. The row is padded to whole panels.
float score(float* row, int64_t keys, float scale, const float* bias) {
  const int64_t whole = keys / kPanelWidth * kPanelWidth;
  const auto score_at = [&](int64_t key, int64_t left) HWY_ATTR {
    Vector value = hn::MulAdd(load(row + key), splat(scale), bias != nullptr ? load(bias + key, left) : splat(0));
    if (left < kLanes) value = hn::IfThenElse(hn::FirstN(Floats(), left), value, splat(-kInfinity));
    store(value, row + key);
    return value;
  };
  std::array largest = {splat(-kInfinity), splat(-kInfinity)};
  for (int64_t key = 0; key < whole; key += kPanelWidth) {
    largest[0] = hn::Max(largest[0], score_at(key, kLanes));
    largest[1] = hn::Max(largest[1], score_at(key + kLanes, kLanes));
  }
  for (int64_t key = whole; key < keys; key += kLanes) largest[0] = hn::Max(largest[0], score_at(key, keys - key));
  return hn::ReduceMax(Floats(), hn::Max(largest[0], largest[1]));
}

// Turns scores into weights that are not yet divided by their sum, and returns the sum.
float exponentiate(float* row, int64_t keys, float largest) {
  Vector total = splat(0);
  for (int64_t key = 0; key < keys; key += kLanes) {
    const Vector exponent = hn::Mul(hn::Sub(load(row + key), splat(largest)), splat(std::numbers::log2e_v<float>));
    const Vector weight = normal_power_of_two(exponent);
    store(weight, row + key);
    total = hn::Add(total, weight);
  }
  return hn::ReduceSum(Floats(), total);
}

// Unlike dividing the results afterwards, this keeps a mean of huge values from overflowing. Weights that would be
// subnormal are 0, since arithmetic on those is slow.
void normalize(float* row, int64_t keys, float sum) {
  const Vector least = splat(sum * std::numeric_limits<float>::min());
  const Vector factor = splat(1 / sum);
  for (int64_t key = 0; key < keys; key += kLanes)
    store(hn::Mul(hn::IfThenZeroElse(hn::Lt(load(row + key), least), load(row + key)), factor), row + key);
}

// Each thread has one of these, which keeps the packed keys and values of its current head.
class Heads {
 public:
  Heads(const Attention& problem, std::byte* const* arrays, int64_t block_rows)
      : problem_(problem),
        arrays_(arrays),
        padded_keys_(ceil_divide(problem.keys, kPanelWidth) * kPanelWidth),
        padded_features_(ceil_divide(problem.value_features, kPanelWidth) * kPanelWidth),
        score_stride_(spread_stride(padded_keys_)),
        keys_(workspace(WorkspaceUse::Panels, padded_keys_ * problem.features + padded_features_ * problem.keys)),
        values_(keys_ + padded_keys_ * problem.features),
        scores_(workspace(WorkspaceUse::Tiles, block_rows * (score_stride_ + padded_features_ + problem.features))),
        totals_(scores_ + block_rows * score_stride_),
        queries_(totals_ + block_rows * padded_features_) {}

  void run(int64_t head, int64_t first, int64_t rows) {
    if (head != head_) start(head);
    const Matrix queries = queries_from(first, rows);
    multiply(queries.data, queries.row_stride, rows, keys_, problem_.features, padded_keys_, scores_, score_stride_);
    for (int64_t row = 0; row < rows; row += kRowsInSoftmax)
      softmax(first, {row, std::min(rows, row + kRowsInSoftmax)});
    if (padded_features_ == problem_.value_features) {
      return multiply(scores_, score_stride_, rows, values_, problem_.keys, padded_features_, row_of(Result, first),
                      problem_.operands[Result].row_stride);
    }
    multiply(scores_, score_stride_, rows, values_, problem_.keys, padded_features_, totals_, padded_features_);
    for (int64_t row = 0; row < rows; ++row) {
      float* to = row_of(Result, first + row);
      for (int64_t k = 0; k < problem_.value_features; k += kLanes)
        store(load(totals_ + row * padded_features_ + k), to + k, problem_.value_features - k);
    }
  }

 private:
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
  void softmax(int64_t first, Range rows) const {
    const int64_t keys = problem_.keys;
    std::array<float, kRowsInSoftmax> found{};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* scores = scores_ + row * score_stride_;
      if (const auto* kept = row_of<uint8_t>(Kept, first + row)) clear_masked(scores, keys, kept);
      found[row - rows.begin] = score(scores, keys, problem_.scale, row_of(Bias, first + row));
    }
    for (int64_t row = rows.begin; row < rows.end; ++row)
      found[row - rows.begin] = exponentiate(scores_ + row * score_stride_, keys, found[row - rows.begin]);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const float sum = found[row - rows.begin];
      problem_.nan_to_zero&& std::isnan(sum) ? void(std::fill_n(scores_ + row * score_stride_, keys, 0))
                                             : normalize(scores_ + row * score_stride_, keys, sum);
    }
  }

  // Returns null for an operand that is absent.
  template <typename T = float>
  T* row_of(Attention::Role operand, int64_t row) const {
    if (arrays_[operand] == nullptr) return nullptr;
    return reinterpret_cast<T*>(arrays_[operand]) + starts_[operand] + row * problem_.operands[operand].row_stride;
  }

  void start(int64_t head) {
    head_ = head;
    for (size_t operand = 0; operand < starts_.size(); ++operand) {
      starts_[operand] = 0;
      for (int64_t axis = std::ssize(problem_.batch) - 1, rest = head; axis >= 0 && arrays_[operand] != nullptr;
           rest /= problem_.batch[axis--])
        starts_[operand] += rest % problem_.batch[axis] * problem_.operands[operand].batch_strides[axis];
    }
    pack(Keys, problem_.features, problem_.keys, keys_);
    pack(Values, problem_.keys, problem_.value_features, values_);
  }

  void pack(Attention::Role operand, int64_t depth, int64_t columns, float* panels) const {
    const Attention::Operand& layout = problem_.operands[operand];
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      pack_panel(row_of(operand, 0) + column * layout.column_stride, layout.row_stride, layout.column_stride, depth,
                 std::min(kPanelWidth, columns - column), panels + column * depth);
    }
  }

  void multiply(const float* a, int64_t a_stride, int64_t rows, const float* panels, int64_t depth, int64_t columns,
                float* result, int64_t result_stride) const {
    const int64_t height = kernels_.strip_height(rows);
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      for (int64_t row = 0; row < rows; row += height) {
        kernels_.whole[std::min(height, rows - row)]({a + row * a_stride, a_stride, panels + column * depth, depth,
                                                      result + row * result_stride + column, result_stride});
      }
    }
  }

  const MicroKernels& kernels_ = micro_kernels();
  const Attention& problem_;
  std::byte* const* arrays_;
  int64_t padded_keys_;
  int64_t padded_features_;
  int64_t score_stride_;
  float* keys_;
  float* values_;
  float* scores_;
  float* totals_;
  float* queries_;
  int64_t head_ = -1;
  std::array<int64_t, OperandCount> starts_{};  // These are the offsets of the head's matrices.
};

}  // namespace

void attend_in_blocks(const Attention& problem, std::byte* const* arrays) {
  const int64_t strip = micro_kernels().max_rows;
  const int64_t max_height = std::clamp<int64_t>(kScoresInBlock / problem.keys / strip, 2, 6) * strip;
  const int64_t height = ceil_divide(problem.queries, ceil_divide(problem.queries, max_height));
  const int64_t blocks = ceil_divide(problem.queries, height);
  const int64_t per_block =
      std::min(height, problem.queries + 4) * problem.keys * (problem.features + problem.value_features);
  const int64_t count = element_count(problem.batch) * blocks;
  const int64_t parts =
      std::clamp<int64_t>(count / ceil_divide(kMultipliesPerThread, per_block), 1, ThreadLimit::current());
  parallel_tasks(
      parts, [&](int64_t part) { return share(count, part, parts).size(); },
      [&](Tasks& tasks) {
        Heads heads(problem, arrays, height);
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

HWY_EXPORT(attend_in_blocks);

void attention(const Attention& problem, std::byte* const* arrays) {
  HWY_DYNAMIC_DISPATCH(attend_in_blocks)(problem, arrays);
}

}  // namespace ndg::core::helpers::cpu
#endif
