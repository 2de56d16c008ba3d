// These are the CPU's sparse matmuls. SpMV and SpMM gather by rows for CSR, and scatter by columns for CSC. SpGEMM is
// Gustavson's algorithm, with a symbolic pass that counts each row's entries and a numeric pass that fills them in.
#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

#include "helpers/cpu/sparse/sparse.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/sparse/sparse_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using sparse::Compressed;

// Unsigned integers wrap as signed ones should.
template <typename Visit>
void with_number(DType dtype, const Visit& visit) {
  dtype == DType::Float32 ? visit(float{}) : dtype == DType::Float64 ? visit(double{}) : visit(uint64_t{});
}

// The hardware cannot foresee the order of b's rows, so they are prefetched some entries ahead.
template <int Vectors, typename T>
void sum_rows(const Compressed& a, int64_t row, const T* b, int64_t width, T* sums) {
  constexpr int64_t kAhead = 6;
  constexpr int64_t kCacheLine = 64 / sizeof(T);
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  std::array<hn::Vec<decltype(d)>, Vectors> totals;
  totals.fill(hn::Zero(d));
  for (int64_t entry = a.offsets[row]; entry < a.offsets[row + 1]; ++entry) {
    const T* later = b + a.indices[std::min(entry + kAhead, a.entries - 1)] * width;
    for (int64_t i = 0; i < Vectors * lanes; i += kCacheLine) __builtin_prefetch(later + i);
    const auto factor = hn::Set(d, reinterpret_cast<const T*>(a.values)[entry]);
    const T* source = b + a.indices[entry] * width;
    for (int part = 0; part < Vectors; ++part)
      totals[part] = hn::MulAdd(factor, hn::LoadU(d, source + part * lanes), totals[part]);
  }
  for (int part = 0; part < Vectors; ++part) hn::StoreU(totals[part], d, sums + part * lanes);
}

template <typename T>
void multiply_row(const Compressed& a, int64_t row, const T* b, int64_t width, T* sums) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t at = 0;
  for (; at + 8 * lanes <= width; at += 8 * lanes) sum_rows<8>(a, row, b + at, width, sums + at);
  for (; at + 4 * lanes <= width; at += 4 * lanes) sum_rows<4>(a, row, b + at, width, sums + at);
  for (; at + lanes <= width; at += lanes) sum_rows<1>(a, row, b + at, width, sums + at);
  if (at == width) return;
  auto totals = hn::Zero(d);
  for (int64_t entry = a.offsets[row]; entry < a.offsets[row + 1]; ++entry) {
    totals = hn::MulAdd(hn::Set(d, reinterpret_cast<const T*>(a.values)[entry]),
                        hn::LoadN(d, b + a.indices[entry] * width + at, width - at), totals);
  }
  hn::StoreN(totals, d, sums + at, width - at);
}

// The terms are found a tile at a time, whatever their rows. A short row's sum is then one masked load, with no branch
// on its length to mispredict.
template <typename T>
void multiply_vector(const Compressed& a, const T* b, T* sums, int64_t begin, int64_t end) {
  constexpr int64_t kTile = 1024;
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const T* values = reinterpret_cast<const T*>(a.values);
  std::array<T, kTile> terms;
  int64_t tile_start = 0;
  int64_t tile_end = 0;
  for (int64_t row = begin; row < end; ++row) {
    auto totals = hn::Zero(d);
    for (int64_t entry = a.offsets[row], last = a.offsets[row + 1]; entry < last; entry += lanes) {
      const int64_t count = std::min(lanes, last - entry);
      if (entry + count > tile_end) {
        tile_start = entry;
        tile_end = std::min<int64_t>(entry + kTile, a.offsets[end]);
        for (int64_t i = tile_start; i < tile_end; ++i) terms[i - tile_start] = values[i] * b[a.indices[i]];
      }
      totals = hn::Add(totals, hn::LoadN(d, &terms[entry - tile_start], count));
    }
    sums[row] = hn::ReduceSum(d, totals);
  }
}

void multiply_rows(const Compressed& a, const View& b, const View& c, int64_t begin, int64_t end) {
  const int64_t width = b.shape[1];
  with_number(a.dtype, [&]<typename T>(T) {
    if (width == 1) return multiply_vector(a, b.as<T>(), c.as<T>(), begin, end);
    for (int64_t row = begin; row < end; ++row) multiply_row(a, row, b.as<T>(), width, c.as<T>() + row * width);
  });
}

// Each thread owns some rows of c, and skips the entries of the other rows.
void multiply_columns(const Compressed& a, const View& b, const View& c, int64_t begin, int64_t end) {
  constexpr int64_t kColumnsBetweenPolls = 1 << 10;
  const int64_t width = b.shape[1];
  with_number(a.dtype, [&]<typename T>(T) {
    std::fill(c.as<T>() + begin * width, c.as<T>() + end * width, 0);
    for (int64_t column = 0; column < a.columns; ++column) {
      if (column % kColumnsBetweenPolls == 0) held_limits().check();
      const T* __restrict source = b.as<T>() + column * width;
      const int32_t* last = a.indices + a.offsets[column + 1];
      const int32_t* row = a.indices + a.offsets[column];
      for (row = begin > 0 ? std::lower_bound(row, last, begin) : row; row < last && *row < end; ++row) {
        const T factor = reinterpret_cast<const T*>(a.values)[row - a.indices];
        T* __restrict sums = c.as<T>() + *row * width;
        if (width == 1) *sums += factor * *source;
        for (int64_t i = 0; width > 1 && i < width; ++i) sums[i] += factor * source[i];
      }
    }
  });
}

void count_entries(const Compressed& a, const Compressed& b, int64_t begin, int64_t end, int32_t* latest_row,
                   int32_t* counts) {
  for (auto row = static_cast<int32_t>(begin); row < end; ++row) {
    int32_t count = 0;
    for (const int32_t middle : std::span(a.indices + a.offsets[row], a.indices + a.offsets[row + 1])) {
      for (const int32_t column : std::span(b.indices + b.offsets[middle], b.indices + b.offsets[middle + 1]))
        count += std::exchange(latest_row[column], row) != row ? 1 : 0;
    }
    counts[row] = count;
  }
}

// RowSums is the dense accumulator for one row of c. A bit marks each column that the row touches, and another bit each
// word of those, so that the columns come out in order with no sort. All three arrays begin and end as zeros.
template <typename T>
struct RowSums {
  // A row with many entries marks no words, and reads them all.
  void add(T factor, const Compressed& b, int64_t row, bool is_full) const {
    for (int64_t entry = b.offsets[row], last = b.offsets[row + 1]; entry < last; ++entry) {
      const auto column = static_cast<uint32_t>(b.indices[entry]);
      sums[column] += factor * reinterpret_cast<const T*>(b.values)[entry];
      columns[column / 64] |= uint64_t{1} << column % 64;
      if (!is_full) words[column / 4096] |= uint64_t{1} << column / 64 % 64;
    }
  }

  void move_to(int32_t* indices, T* values, bool is_full) const {
    for (size_t group = 0; group < words.size(); ++group) {
      for (uint64_t used = is_full ? ~uint64_t{0} : std::exchange(words[group], 0); used != 0; used &= used - 1) {
        const size_t word = group * 64 + std::countr_zero(used);
        for (uint64_t bits = std::exchange(columns[word], 0); bits != 0; bits &= bits - 1) {
          *indices = static_cast<int32_t>(word * 64 + std::countr_zero(bits));
          *values++ = std::exchange(sums[*indices++], 0);
        }
      }
    }
  }

  std::span<uint64_t> words;
  uint64_t* columns;
  T* sums;
};

// The other two arrays follow the words in memory.
void fill_entries(const Compressed& a, const Compressed& b, const Compressed& c, int64_t begin, int64_t end,
                  std::span<uint64_t> words) {
  uint64_t* columns = words.data() + words.size();
  with_number(a.dtype, [&]<typename T>(T) {
    const RowSums<T> totals{words, columns, reinterpret_cast<T*>(columns + 64 * words.size())};
    for (int64_t row = begin; row < end; ++row) {
      const int64_t start = c.offsets[row];
      const bool is_full = c.offsets[row + 1] - start > b.columns / 32;
      if (c.offsets[row + 1] == start) continue;
      for (int64_t entry = a.offsets[row]; entry < a.offsets[row + 1]; ++entry)
        totals.add(reinterpret_cast<const T*>(a.values)[entry], b, a.indices[entry], is_full);
      totals.move_to(c.indices + start, reinterpret_cast<T*>(c.values) + start, is_full);
    }
  });
}

}  // namespace
}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {
namespace {

constexpr int64_t kWorkPerThread = 1 << 16;
constexpr int64_t kWorkBetweenPolls = 1 << 22;

// Shares the rows out by their entries, each of which costs `work` multiply-adds. make() gives a thread its function of
// a range of rows.
template <typename Make>
void for_rows(const sparse::Compressed& a, int64_t work, const Make& make) {
  const auto row_at = [&](int64_t unit) {
    return *std::ranges::partition_point(std::views::iota(int64_t{0}, a.rows + 1),
                                         [&](int64_t row) { return a.offsets[row] + row < unit; });
  };
  parallel_for(a.entries + a.rows, ceil_divide(kWorkPerThread, work), [&](int64_t begin, int64_t end) {
    const auto run = make();
    for (const int64_t step = ceil_divide(kWorkBetweenPolls, work); begin < end; begin += step) {
      held_limits().check();
      run(row_at(begin), row_at(std::min(begin + step, end)));
    }
  });
}

}  // namespace

void multiply_sparse(const sparse::Compressed& a, const View& b, const View& c) {
  const int64_t width = b.shape[1];
  if (!a.by_columns) {
    return for_rows(a, ceil_divide(width, 4), [&] {
      return [&](int64_t begin, int64_t end) { NDG_DISPATCH(multiply_rows)(a, b, c, begin, end); };
    });
  }
  const int64_t work_per_thread = std::max(kWorkPerThread, a.columns * 8);
  const int64_t threads = std::max<int64_t>(a.entries * ceil_divide(width, 4) / work_per_thread, 1);
  parallel_for(a.rows, ceil_divide(a.rows, threads),
               [&](int64_t begin, int64_t end) { NDG_DISPATCH(multiply_columns)(a, b, c, begin, end); });
}

void multiply_sparse(const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                     const sparse::AllocateEntries& allocate) {
  const int64_t work = 4 * ceil_divide(b.entries, b.rows);
  for_rows(a, work, [&] {
    return [&, latest_row = std::make_shared<int32_t[]>(b.columns, -1)](int64_t begin, int64_t end) {
      NDG_DISPATCH(count_entries)(a, b, begin, end, latest_row.get(), c.offsets + 1);
    };
  });
  c.offsets[0] = 0;
  allocate(c, std::accumulate(c.offsets, c.offsets + a.rows + 1, int64_t{0}));
  std::partial_sum(c.offsets, c.offsets + a.rows + 1, c.offsets);
  const int64_t groups = ceil_divide(b.columns, 4096);
  for_rows(a, work, [&] {
    return [&, zeros = std::make_shared<uint64_t[]>(65 * groups + b.columns)](int64_t begin, int64_t end) {
      NDG_DISPATCH(fill_entries)(a, b, c, begin, end, std::span(zeros.get(), groups));
    };
  });
}

}  // namespace ndg::core::helpers::cpu
#endif
