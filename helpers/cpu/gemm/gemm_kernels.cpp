// A cache-blocked GEMM with packed panels for float64 and the integers, which saves loading OpenBLAS for them.
#include "helpers/cpu/gemm/gemm.h"

#include <algorithm>
#include <array>

#include "helpers/cpu/gemm/sgemm.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/gemm/gemm_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A block of the result is built from panels of `b` that stay in the first-level cache.
constexpr int64_t kBlockRows = 128;
constexpr int64_t kBlockColumns = 64;
constexpr int64_t kPanelDepth = 128;
constexpr int64_t kPanelWidth = 16;
constexpr int64_t kStripRows = 4;
constexpr int64_t kMultipliesPerThread = 1 << 18;

// Columns past `width` are zeros.
template <typename T>
void pack_panel(const T* first, const Matrices& layout, int64_t depth, int64_t width, T* panel) {
  for (int64_t k = 0; k < depth; ++k) {
    const T* row = first + k * layout.row_stride();
    for (int64_t j = 0; j < kPanelWidth; ++j)
      panel[k * kPanelWidth + j] = j < width ? row[j * layout.column_stride()] : 0;
  }
}

// Multiplies four rows of `a` by a panel. Eight vectors of totals stay in registers.
template <typename T>
void multiply_strip(const std::array<const T*, kStripRows>& rows, int64_t step, const T* panel, int64_t depth,
                    T* strip) {
  const hn::CappedTag<T, kPanelWidth / 2> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t column = 0; column < kPanelWidth; column += 2 * lanes) {
    std::array<hn::Vec<decltype(d)>, 2 * kStripRows> totals;
    totals.fill(hn::Zero(d));
    for (int64_t k = 0; k < depth; ++k) {
      const auto left = hn::LoadU(d, panel + k * kPanelWidth + column);
      const auto right = hn::LoadU(d, panel + k * kPanelWidth + column + lanes);
#pragma GCC unroll 4
      for (int64_t row = 0; row < kStripRows; ++row) {
        const auto factor = hn::Set(d, rows[row][k * step]);
        totals[2 * row] = hn::MulAdd(factor, left, totals[2 * row]);
        totals[2 * row + 1] = hn::MulAdd(factor, right, totals[2 * row + 1]);
      }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < 2 * kStripRows; ++i)
      hn::StoreU(totals[i], d, strip + i / 2 * kPanelWidth + column + i % 2 * lanes);
  }
}

template <typename T>
void multiply_block(const Gemm& problem, int64_t matrix, int64_t first_row, int64_t first_column) {
  const T* a = reinterpret_cast<const T*>(problem.a.data) + matrix * problem.a.batch_stride;
  const T* b = reinterpret_cast<const T*>(problem.b.data) + matrix * problem.b.batch_stride;
  T* result = reinterpret_cast<T*>(problem.result) + matrix * problem.rows * problem.columns;
  const int64_t end_row = std::min(problem.rows, first_row + kBlockRows);
  const int64_t end_column = std::min(problem.columns, first_column + kBlockColumns);
  HWY_ALIGN std::array<T, kPanelDepth * kPanelWidth> panel;
  HWY_ALIGN std::array<T, kStripRows * kPanelWidth> strip;

  for (int64_t start = 0; start < problem.depth; start += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, problem.depth - start);
    for (int64_t column = first_column; column < end_column; column += kPanelWidth) {
      const int64_t width = std::min(kPanelWidth, end_column - column);
      pack_panel(b + start * problem.b.row_stride() + column * problem.b.column_stride(), problem.b, depth, width,
                 panel.data());
      for (int64_t row = first_row; row < end_row; row += kStripRows) {
        std::array<const T*, kStripRows> rows{};
        for (int64_t i = 0; i < kStripRows; ++i) {
          rows[i] = a + std::min(row + i, end_row - 1) * problem.a.row_stride() + start * problem.a.column_stride();
        }
        multiply_strip(rows, problem.a.column_stride(), panel.data(), depth, strip.data());
        for (int64_t i = 0; i < std::min(kStripRows, end_row - row); ++i) {
          T* to = result + (row + i) * problem.columns + column;
          for (int64_t j = 0; j < width; ++j) to[j] = (start > 0 ? to[j] : 0) + strip[i * kPanelWidth + j];
        }
      }
    }
  }
}

}  // namespace

// Signed products wrap to the same bits as unsigned ones.
void multiply_blocks(const Gemm& problem, int64_t begin, int64_t end) {
  const int64_t across = ceil_divide(problem.columns, kBlockColumns);
  const int64_t down = ceil_divide(problem.rows, kBlockRows);
  const auto multiply = problem.dtype == DType::Float64 ? &multiply_block<double>
                        : problem.dtype == DType::Int32 ? &multiply_block<uint32_t>
                                                        : &multiply_block<uint64_t>;
  const HeldLimits limits = held_limits();
  for (int64_t block = begin; block < end; ++block) {
    limits.check();
    multiply(problem, block / across / down, block / across % down * kBlockRows, block % across * kBlockColumns);
  }
}

void multiply_in_parallel(const Gemm& problem) {
  const int64_t blocks =
      problem.batch * ceil_divide(problem.rows, kBlockRows) * ceil_divide(problem.columns, kBlockColumns);
  const int64_t per_block =
      std::min(problem.rows, kBlockRows) * std::min(problem.columns, kBlockColumns) * problem.depth;
  parallel_for(blocks, ceil_divide(kMultipliesPerThread, per_block),
               [&](int64_t begin, int64_t end) { multiply_blocks(problem, begin, end); });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void gemm(const Gemm& problem) {
  if (problem.dtype != DType::Float32) return NDG_DISPATCH(multiply_in_parallel)(problem);
  const auto first_of = [](const Matrices& all) {
    return Matrix{floats(all.data), all.row_stride(), all.column_stride()};
  };
  sgemm_batch({problem.rows,
               problem.columns,
               problem.depth,
               first_of(problem.a),
               first_of(problem.b),
               nullptr,
               reinterpret_cast<float*>(problem.result),
               {}},
              problem.batch,
              [&](int64_t i) { return std::pair(i * problem.a.batch_stride, i * problem.b.batch_stride); });
}

}  // namespace ndg::core::helpers::cpu
#endif
