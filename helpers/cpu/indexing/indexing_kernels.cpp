// Gather, scatter, weighted gather, prefix sums and binary search, over arrays that are split at one axis.
#include "helpers/cpu/indexing/indexing.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <string>
#include <vector>

#include "libnd4j/deferred_error.h"
#include "libnd4j/threads.h"
#include "loops/dispatch.h"
#include "loops/scalar_math.h"

namespace ndg::core::helpers::cpu {
namespace {

constexpr int64_t kElementsPerThread = 1 << 15;
constexpr int64_t kScanWidth = 256;

template <typename T>
void take_slices(const T* from, int64_t length, int64_t inner, std::span<const int64_t> indices, T* __restrict to) {
  if (inner == 1) {
    for (const int64_t index : indices) *to++ = from[index < 0 ? index + length : index];
  } else {
    for (const int64_t index : indices)
      to = std::copy_n(from + (index < 0 ? index + length : index) * inner, inner, to);
  }
}

template <typename T>
void take_elements(const Take& problem) {
  const auto [outer, length, inner] = problem.split;
  const auto* source = reinterpret_cast<const T*>(problem.source);
  auto* output = reinterpret_cast<T*>(problem.output);
  parallel_for(
      outer * problem.index_count, ceil_divide(kElementsPerThread, inner + 3), [&](int64_t begin, int64_t end) {
        const int64_t count = problem.index_count;
        for (int64_t line = begin / count; line * count < end; ++line) {
          const int64_t first = std::max<int64_t>(begin - line * count, 0);
          take_slices(source + line * length * inner, length, inner,
                      std::span(problem.indices + first, problem.indices + std::min(count, end - line * count)),
                      output + (line * count + first) * inner);
        }
      });
}

// Each thread takes some lines, some columns of them, or if there are too few of those some of the slices. So each
// element meets its updates in order.
template <typename T, typename Combiner>
void put_elements(const Put& problem, const Combiner& combine) {
  constexpr int64_t kWidthWorthSharing = 16;
  const auto [outer, length, inner] = problem.split;
  const int64_t strips = ceil_divide(inner, kScanWidth);
  const int64_t threads = ThreadLimit::current();
  const int64_t bands = inner >= kWidthWorthSharing && outer * strips < threads ? threads : 1;
  const int64_t band_size = ceil_divide(length, bands);
  const int64_t grain = ceil_divide(kElementsPerThread * bands, problem.index_count * std::min(inner, kScanWidth));
  parallel_for(outer * strips * bands, grain, [&](int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t line = piece / bands / strips;
      const int64_t first = piece / bands % strips * kScanWidth;
      const int64_t last = std::min(inner, first + kScanWidth);
      const int64_t lowest = piece % bands * band_size;
      for (int64_t number = 0; number < problem.index_count; ++number) {
        const int64_t index = problem.indices[number] + (problem.indices[number] < 0 ? length : 0);
        if (index < lowest || index >= lowest + band_size) continue;
        T* to = reinterpret_cast<T*>(problem.target) + (line * length + index) * inner;
        const T* from = reinterpret_cast<const T*>(problem.updates) + (line * problem.index_count + number) * inner;
        for (int64_t i = first; i < last; ++i) to[i] = combine(to[i], from[i]);
      }
    }
  });
}

template <typename T>
void put_elements(const Put& problem) {
  switch (problem.combine) {
    case Combine::Add: return put_elements<T>(problem, [](T old, T update) { return scalar::add(old, update); });
    case Combine::Multiply:
      return put_elements<T>(problem, [](T old, T update) { return scalar::multiply(old, update); });
    case Combine::Max: return put_elements<T>(problem, [](T old, T update) { return scalar::maximum(old, update); });
    case Combine::Min: return put_elements<T>(problem, [](T old, T update) { return scalar::minimum(old, update); });
    default: return put_elements<T>(problem, [](T /*old*/, T update) { return update; });
  }
}

// A width of 0 is any. Those of pixels are known at compile time, so that their loops are unrolled.
template <typename T, int64_t Width>
void interpolate_slices(const Take& problem, int64_t taps, const T* all_weights) {
  const auto [outer, length, any_width] = problem.split;
  const int64_t count = problem.index_count / taps;
  parallel_for(outer * count, ceil_divide(kElementsPerThread, any_width * taps), [&](int64_t begin, int64_t end) {
    const int64_t width = Width > 0 ? Width : any_width;
    const T* line = reinterpret_cast<const T*>(problem.source) + begin / count * length * width;
    for (int64_t slice = begin, number = begin % count; slice < end; ++slice) {
      T* __restrict to = reinterpret_cast<T*>(problem.output) + slice * width;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t index = problem.indices[number * taps + tap];
        const T* __restrict from = line + (index < 0 ? index + length : index) * width;
        const T weight = all_weights[number * taps + tap];
        for (int64_t i = 0; i < width; ++i) to[i] = tap == 0 ? weight * from[i] : to[i] + weight * from[i];
      }
      if (++number < count) continue;
      number = 0;
      line += length * width;
    }
  });
}

// Each addition waits for the last, so several rows go side by side.
template <typename T, typename Total, int Rows>
void scan_rows(const T* from, T* to, int64_t length, bool exclusive) {
  std::array<Total, Rows> totals{};
  for (int64_t step = 0; step < length; ++step) {
    for (int row = 0; row < Rows; ++row) {
      const Total before = std::exchange(totals[row], scalar::add<Total>(totals[row], from[row * length + step]));
      to[row * length + step] = static_cast<T>(exclusive ? before : totals[row]);
    }
  }
}

template <typename T>
void scan_lines(const Scan& problem) {
  using Total = std::conditional_t<scalar::kIsFloat<T>, double, T>;
  const auto [outer, length, inner] = problem.split;
  const int64_t strips = ceil_divide(inner, kScanWidth);
  const int64_t grain = ceil_divide(kElementsPerThread, length * std::min(inner, kScanWidth));
  parallel_for(outer * strips, grain, [&](int64_t begin, int64_t end) {
    while (inner == 1 && begin < end) {
      const int64_t rows = end - begin >= 2 ? 2 : 1;
      (rows == 2 ? scan_rows<T, Total, 2>
                 : scan_rows<T, Total, 1>)(reinterpret_cast<const T*>(problem.source) + begin * length,
                                           reinterpret_cast<T*>(problem.output) + begin * length, length,
                                           problem.exclusive);
      begin += rows;
    }
    std::array<Total, kScanWidth> totals;
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t width = std::min(kScanWidth, inner - strip % strips * kScanWidth);
      const int64_t start = strip / strips * length * inner + strip % strips * kScanWidth;
      std::fill_n(totals.begin(), width, 0);
      for (int64_t step = 0; step < length; ++step) {
        const T* from = reinterpret_cast<const T*>(problem.source) + start + step * inner;
        T* to = reinterpret_cast<T*>(problem.output) + start + step * inner;
        for (int64_t i = 0; i < width; ++i) {
          const Total before = std::exchange(totals[i], scalar::add<Total>(totals[i], from[i]));
          to[i] = static_cast<T>(problem.exclusive ? before : totals[i]);
        }
      }
    }
  });
}

template <typename T>
void search_rows(const Search& problem) {
  // NaN is the largest, as it is in a sort.
  const auto comes_before = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  parallel_for(problem.value_count, kElementsPerThread / 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T* row = reinterpret_cast<const T*>(problem.sorted) + i / problem.values_per_row * problem.sorted_per_row;
      const T value = reinterpret_cast<const T*>(problem.values)[i];
      problem.output[i] = std::upper_bound(row, row + problem.sorted_per_row, value, comes_before) - row;
    }
  });
}

}  // namespace

void check_indices(std::span<const int64_t> indices, int64_t length) {
  std::atomic<bool> are_all_inside = true;
  parallel_for(std::ssize(indices), kElementsPerThread / 2, [&](int64_t begin, int64_t end) {
    // The loop has no exit, so it is vectorised. A sign bit marks an index that is out of range.
    uint64_t signs = 0;
    for (const uint64_t index : indices.subspan(begin, end - begin)) signs |= (index + length) | (length - 1 - index);
    if (static_cast<int64_t>(signs) < 0) are_all_inside = false;
  });
  if (are_all_inside) return;
  const auto first_bad =
      std::ranges::find_if(indices, [&](int64_t index) { return index < -length || index >= length; });
  fail(Status::InvalidArgument, "indices: {}", describe_bad_index(*first_bad, length));
}

void put(const Put& problem) {
  check_indices(std::span(problem.indices, problem.index_count), problem.split.length);
  with_compute_type(problem.dtype, [&]<typename T>(T) { put_elements<T>(problem); });
}

void interpolate(const Take& problem, int64_t taps, const std::byte* weights) {
  check_indices(std::span(problem.indices, problem.index_count), problem.split.length);
  const auto run = [&]<typename T>(const T* typed) {
    const int64_t width = problem.split.inner;
    (width == 1   ? interpolate_slices<T, 1>
     : width == 3 ? interpolate_slices<T, 3>
                  : interpolate_slices<T, 0>)(problem, taps, typed);
  };
  problem.dtype == DType::Float64 ? run(reinterpret_cast<const double*>(weights))
                                  : run(reinterpret_cast<const float*>(weights));
}

void take(const Take& problem) {
  check_indices(std::span(problem.indices, problem.index_count), problem.split.length);
  if (problem.dtype == DType::Utf8) return take_elements<std::string>(problem);
  with_stored_type(problem.dtype, [&]<typename T>(T) { take_elements<T>(problem); });
}

void scan(const Scan& problem) {
  with_compute_type(problem.dtype, [&]<typename T>(T) { scan_lines<T>(problem); });
}

void search(const Search& problem) {
  with_compute_type(problem.dtype, [&]<typename T>(T) { search_rows<T>(problem); });
}

}  // namespace ndg::core::helpers::cpu
