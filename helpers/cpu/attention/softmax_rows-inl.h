// The stages of the softmax of one query's scores.
#if defined(NDGRAPH_SOFTMAX_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NDGRAPH_SOFTMAX_ROWS_INL_H
#undef NDGRAPH_SOFTMAX_ROWS_INL_H
#else
#define NDGRAPH_SOFTMAX_ROWS_INL_H
#endif

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A product that is masked out may be anything, NaN included, so it is cleared before the bias is added.
inline void clear_masked(float* row, int64_t keys, const uint8_t* kept) {
  for (int64_t key = 0; key < keys; ++key) row[key] = kept[key] != 0 ? row[key] : 0;
}

// Turns a row of products into scores, and returns the largest. The row has room for a vector more.
inline float score(float* row, int64_t keys, float scale, const float* bias) {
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
inline float exponentiate(float* row, int64_t keys, float largest) {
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
inline void normalize(float* row, int64_t keys, float sum) {
  const Vector least = splat(sum * std::numeric_limits<float>::min());
  const Vector factor = splat(1 / sum);
  for (int64_t key = 0; key < keys; key += kLanes)
    store(hn::Mul(hn::IfThenZeroElse(hn::Lt(load(row + key), least), load(row + key)), factor), row + key);
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
