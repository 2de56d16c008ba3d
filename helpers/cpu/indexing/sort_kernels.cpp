// Argsort by LSD radix sort, and top-k by a threshold filter with quickselect. Each key becomes an unsigned number in
// the same order, so that one comparison of integers decides.
#include <algorithm>
#include <bit>
#include <vector>

#include "helpers/cpu/indexing/indexing.h"
#include "libnd4j/threads.h"
#include "loops/dispatch.h"

namespace ndg::core::helpers::cpu {
namespace {

constexpr int64_t kElementsPerThread = 1 << 12;
constexpr int64_t kMinRadixLength = 512;

template <typename T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// NaN is the largest, and -0 is 0.
template <typename T>
Bits<T> ordered(T key) {
  constexpr Bits<T> kSign = Bits<T>{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Bits<T>>(key + T{0});
    return key != key ? ~Bits<T>{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<Bits<T>>(key) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

template <typename Key>
using Entries = std::vector<std::pair<Key, int64_t>>;

// Sorts a byte at a time from the lowest, which is stable.
template <typename Key>
void radix_sort(Entries<Key>& entries, Entries<Key>& spare) {
  std::array<std::array<int64_t, 256>, sizeof(Key)> counts{};
  for (const auto& entry : entries) {
    for (size_t byte = 0; byte < sizeof(Key); ++byte) ++counts[byte][entry.first >> 8 * byte & 0xFF];
  }
  spare.resize(entries.size());
  for (size_t byte = 0; byte < sizeof(Key); ++byte) {
    std::array<int64_t, 256>& next = counts[byte];
    if (std::ranges::max(next) == std::ssize(entries)) continue;
    for (int64_t start = 0; int64_t& count : next) start += std::exchange(count, start);
    for (const auto& entry : entries) spare[next[entry.first >> 8 * byte & 0xFF]++] = entry;
    entries.swap(spare);
  }
}

// Leaves the first `kept` and some others. A key is noted only if it beats the last of those that were first so far.
template <typename T>
void shortlist(const T* keys, const Argsort& problem, Entries<Bits<T>>& entries) {
  constexpr int64_t kBlock = 32;
  const Bits<T> flip = problem.descending ? ~Bits<T>{0} : 0;
  const int64_t room = std::min(problem.length, 2 * problem.kept + kBlock);
  entries.resize(room);
  for (int64_t position = 0; position < room; ++position)
    entries[position] = {ordered(keys[position]) ^ flip, position};
  for (int64_t start = room; start < problem.length;) {
    std::ranges::nth_element(entries, entries.begin() + (problem.kept - 1));
    entries.resize(problem.kept);
    const auto [bar, holder] = entries.back();
    const T value = keys[holder];
    for (; start < problem.length && std::ssize(entries) < room; start += kBlock) {
      const int64_t end = std::min(start + kBlock, problem.length);
      int beaten = 0;
      for (int64_t position = start; position < end; ++position)
        beaten += (problem.descending ? keys[position] <= value : keys[position] >= value) ? 1 : 0;
      for (int64_t position = start; beaten < end - start && position < end; ++position) {
        if (const Bits<T> key = ordered(keys[position]) ^ flip; key < bar) entries.emplace_back(key, position);
      }
    }
  }
}

template <typename T>
void argsort_rows(const Argsort& problem) {
  parallel_for(problem.rows, ceil_divide(kElementsPerThread, problem.length), [&](int64_t begin, int64_t end) {
    thread_local std::array<Entries<Bits<T>>, 2> lists;
    auto& [entries, spare] = lists;
    for (int64_t row = begin; row < end; ++row) {
      shortlist(reinterpret_cast<const T*>(problem.keys) + row * problem.length, problem, entries);
      const bool is_in_input_order = 2 * problem.kept >= problem.length;
      is_in_input_order&& problem.length >= kMinRadixLength ? radix_sort(entries, spare)
                                                            : void(std::ranges::sort(entries));
      for (int64_t i = 0; i < problem.kept; ++i) problem.output[row * problem.kept + i] = entries[i].second;
    }
    // A short list is kept, so that a plan's runs allocate nothing.
    if (std::ssize(entries) > kElementsPerThread) lists = {};
  });
}

}  // namespace

void argsort(const Argsort& problem) {
  with_compute_type(problem.dtype, [&]<typename T>(T) { argsort_rows<T>(problem); });
}

}  // namespace ndg::core::helpers::cpu
