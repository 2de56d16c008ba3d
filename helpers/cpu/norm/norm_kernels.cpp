// Layer norm and RMS norm by the two-pass algorithm: the mean first, and then the squares about it.
#include <cmath>

#include "helpers/cpu/norm/norm.h"
#include "libnd4j/threads.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/norm/norm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

// The sum is in float64, as in the op's own formula, which makes the mean of equal elements exact.
float mean_of(const float* row, int64_t length) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> as_many;
  constexpr int64_t kStep = hn::MaxLanes(doubles);
  std::array sums = {hn::Zero(doubles), hn::Zero(doubles), hn::Zero(doubles), hn::Zero(doubles)};
  int64_t i = 0;
  for (; i + 4 * kStep <= length; i += 4 * kStep) {
    for (int64_t part = 0; part < 4; ++part)
      sums[part] = hn::Add(sums[part], hn::PromoteTo(doubles, hn::LoadU(as_many, row + i + part * kStep)));
  }
  for (; i < length; i += kStep)
    sums[0] = hn::Add(sums[0], hn::PromoteTo(doubles, hn::LoadN(as_many, row + i, length - i)));
  const double total = hn::ReduceSum(doubles, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  return static_cast<float>(total / static_cast<double>(length));
}

// Partial sums go into float64, so that long rows lose nothing.
float mean_square_about(Vector centre, const float* row, int64_t length) {
  constexpr int64_t kPiece = 4096;
  const auto term = [&](Vector x) HWY_ATTR { return hn::Mul(hn::Sub(x, centre), hn::Sub(x, centre)); };
  double total = 0;
  for (int64_t start = 0; start < length; start += kPiece) {
    const int64_t end = std::min(length, start + kPiece);
    std::array sums = {splat(0), splat(0)};
    int64_t i = start;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      sums[0] = hn::Add(sums[0], term(load(row + i)));
      sums[1] = hn::Add(sums[1], term(load(row + i + kLanes)));
    }
    for (; i < end; i += kLanes)
      sums[0] = hn::Add(sums[0], hn::IfThenElseZero(hn::FirstN(Floats(), end - i), term(load(row + i, end - i))));
    total += hn::ReduceSum(Floats(), hn::Add(sums[0], sums[1]));
  }
  return static_cast<float>(total / static_cast<double>(length));
}

}  // namespace

void normalize_rows(const Norm& problem, const float* input, const float* gain, const float* bias, float* result,
                    int64_t rows) {
  const int64_t length = problem.length;
  for (; rows > 0; --rows, input += length, result += length) {
    const Vector mean = splat(problem.centres ? mean_of(input, length) : 0);
    const float variance = mean_square_about(mean, input, length);
    const Vector factor = splat(1 / std::sqrt(variance + problem.epsilon));
    for (int64_t i = 0; i < length; i += kLanes) {
      const Vector standard = hn::Mul(hn::Sub(load(input + i, length - i), mean), factor);
      store(ColumnTerms({.scale = gain, .shift = bias}, i, length - i).apply(standard), result + i, length - i);
    }
  }
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void normalize(const Norm& problem, const float* input, const float* gain, const float* bias, float* result) {
  constexpr int64_t kElementsPerThread = 1 << 13;
  parallel_for(problem.rows, problem.rows > 1 ? ceil_divide(kElementsPerThread, problem.length) : 1,
               [&](int64_t begin, int64_t end) {
                 NDG_DISPATCH(normalize_rows)(problem, input + begin * problem.length, gain, bias,
                                              result + begin * problem.length, end - begin);
               });
}

}  // namespace ndg::core::helpers::cpu
#endif
