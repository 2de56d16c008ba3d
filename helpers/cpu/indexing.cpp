#include "helpers/cpu/indexing.h"

#include <algorithm>
#include <numeric>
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
void take_elements(const Take& problem) {
  const auto [outer, length, inner] = problem.lines;
  const auto* source = reinterpret_cast<const T*>(problem.source);
  auto* output = reinterpret_cast<T*>(problem.output);
  parallel_for(outer * problem.index_count, ceil_divide(kElementsPerThread, inner), [&](int64_t begin, int64_t end) {
    int64_t line = begin / problem.index_count;
    int64_t number = begin % problem.index_count;
    for (int64_t slice = begin; slice < end; ++slice) {
      const int64_t index = problem.indices[number];
      const T* from = source + (line * length + (index < 0 ? index + length : index)) * inner;
      if (inner == 1) {
        output[slice] = *from;
      } else {
        std::copy_n(from, inner, output + slice * inner);
      }
      if (++number == problem.index_count) {
        number = 0;
        ++line;
      }
    }
  });
}

template <typename T>
T combined(Combine combine, T old, T update) {
  switch (combine) {
    case Combine::Add: return scalar::add(old, update);
    case Combine::Multiply: return scalar::multiply(old, update);
    case Combine::Max: return scalar::maximum(old, update);
    case Combine::Min: return scalar::minimum(old, update);
    default: return update;
  }
}

// Threads share out the columns, so that each element meets its updates in order.
template <typename T>
void put_elements(const Put& problem) {
  const auto [outer, length, inner] = problem.lines;
  const int64_t strips = ceil_divide(inner, kScanWidth);
  const int64_t grain = ceil_divide(kElementsPerThread, problem.index_count * std::min(inner, kScanWidth));
  parallel_for(outer * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t line = strip / strips;
      const int64_t first = strip % strips * kScanWidth;
      for (int64_t number = 0; number < problem.index_count; ++number) {
        const int64_t index = problem.indices[number];
        T* to = reinterpret_cast<T*>(problem.target) + (line * length + (index < 0 ? index + length : index)) * inner;
        const T* from = reinterpret_cast<const T*>(problem.updates) + (line * problem.index_count + number) * inner;
        for (int64_t i = first; i < std::min(inner, first + kScanWidth); ++i)
          to[i] = combined(problem.combine, to[i], from[i]);
      }
    }
  });
}

template <typename T>
void rank_rows(const Ranking& problem) {
  parallel_for(problem.rows, ceil_divide(kElementsPerThread / 8, problem.length), [&](int64_t begin, int64_t end) {
    auto* order = reinterpret_cast<int64_t*>(thread_workspace(WorkspaceUse::Panels, problem.length * sizeof(int64_t)));
    for (int64_t row = begin; row < end; ++row) {
      const T* keys = reinterpret_cast<const T*>(problem.keys) + row * problem.length;
      const auto comes_first = [&](int64_t a, int64_t b) {
        return scalar::comes_first(keys[a], a, keys[b], b, problem.descending);
      };
      std::iota(order, order + problem.length, 0);
      std::nth_element(order, order + problem.kept - 1, order + problem.length, comes_first);
      std::sort(order, order + problem.kept, comes_first);
      std::copy_n(order, problem.kept, problem.output + row * problem.kept);
    }
  });
}

template <typename T>
void scan_lines(const Scan& problem) {
  using Total = std::conditional_t<scalar::kIsFloat<T>, double, T>;
  const auto [outer, length, inner] = problem.lines;
  const int64_t strips = ceil_divide(inner, kScanWidth);
  const int64_t grain = ceil_divide(kElementsPerThread, length * std::min(inner, kScanWidth));
  parallel_for(outer * strips, grain, [&](int64_t begin, int64_t end) {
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
  parallel_for(problem.value_count, kElementsPerThread / 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T* row = reinterpret_cast<const T*>(problem.sorted) + i / problem.values_per_row * problem.sorted_per_row;
      problem.output[i] =
          std::upper_bound(row, row + problem.sorted_per_row, reinterpret_cast<const T*>(problem.values)[i]) - row;
    }
  });
}

}  // namespace

void check_indices(std::span<const int64_t> indices, int64_t length) {
  for (const int64_t index : indices) {
    if (index < -length || index >= length)
      fail(Status::InvalidArgument, "indices: {}", describe_bad_index(index, length));
  }
}

void put(const Put& problem) {
  check_indices(std::span(problem.indices, problem.index_count), problem.lines.length);
  with_compute_type(problem.dtype, [&]<typename T>(T) { put_elements<T>(problem); });
}

void rank(const Ranking& problem) {
  with_compute_type(problem.dtype, [&]<typename T>(T) { rank_rows<T>(problem); });
}

void take(const Take& problem) {
  check_indices(std::span(problem.indices, problem.index_count), problem.lines.length);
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
