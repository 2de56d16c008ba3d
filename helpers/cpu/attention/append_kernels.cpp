// Rotates the new queries and keys of a step, and writes the keys and values into their caches.
#include "helpers/cpu/attention/attention.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/attention/append_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kElementsPerThread = 1 << 13;

// Returns the address of an array's elements whose first three indices are these.
std::byte* line_of(const View& array, int64_t first, int64_t second, int64_t third) {
  return array.data +
         (first * array.strides[0] + second * array.strides[1] + third * array.strides[2]) * size_of(array.dtype);
}

const float* floats_of(const View& array, int64_t first, int64_t second, int64_t third) {
  return reinterpret_cast<const float*>(line_of(array, first, second, third));
}

template <bool Interleaves>
void rotate(const CacheAppend& problem, int64_t row, int64_t step, const float* HWY_RESTRICT from,
            float* HWY_RESTRICT to) {
  const int64_t pairs = problem.cosines.shape.back();
  const std::array cosines = {floats_of(problem.cosines, row, step, 0), floats_of(problem.cosines, row, step, 1)};
  const std::array sines = {floats_of(problem.sines, row, step, 0), floats_of(problem.sines, row, step, 1)};
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t a = Interleaves ? 2 * pair : pair;
    const int64_t b = Interleaves ? a + 1 : a + pairs;
    to[a] = from[a] * cosines[0][pair] - from[b] * sines[0][pair];
    to[b] = from[b] * cosines[1][pair] + from[a] * sines[1][pair];
  }
  std::copy(from + 2 * pairs, from + problem.keys.shape.back(), to + 2 * pairs);
}

void write(const float* from, const View& cache, int64_t row, int64_t head, int64_t slot) {
  const int64_t count = cache.shape.back();
  with_elements(cache.dtype, line_of(cache, row, head, slot), [&](auto* to) HWY_ATTR {
    for (int64_t i = 0; i < count; i += kLanes) store_narrowed(load(from + i, count - i), to + i, count - i);
  });
}

}  // namespace

void append_tokens(const CacheAppend& problem) {
  const int64_t heads = problem.queries.shape[1];
  const int64_t time = problem.queries.shape[2];
  const int64_t features = problem.queries.shape[3];
  const bool rotates = problem.cosines.data != nullptr;
  const auto turn = problem.interleaves ? rotate<true> : rotate<false>;
  parallel_for(
      problem.queries.shape[0] * time, ceil_divide(kElementsPerThread, heads * features),
      [&](int64_t begin, int64_t end) {
        auto* turned = reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Tiles, features * sizeof(float)));
        for (int64_t token = begin; token < end; ++token) {
          const int64_t row = token / time;
          const int64_t step = token % time;
          const int64_t slot =
              std::max<int64_t>(std::clamp<int64_t>(problem.lengths[row], 1, problem.max_length) - time, 0) + step;
          for (int64_t head = 0; head < heads && rotates; ++head) {
            turn(problem, row, step, floats_of(problem.queries, row, head, step),
                 reinterpret_cast<float*>(line_of(problem.rotated_queries, row, head, step)));
          }
          for (int64_t head = 0; head < problem.keys.shape[1]; ++head) {
            const float* key = floats_of(problem.keys, row, head, step);
            if (rotates) turn(problem, row, step, key, turned);
            write(rotates ? turned : key, problem.key_cache, row, head, slot);
            write(floats_of(problem.values, row, head, step), problem.value_cache, row, head, slot);
          }
        }
      });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void append_to_cache(const CacheAppend& problem) { NDG_DISPATCH(append_tokens)(problem); }

}  // namespace ndg::core::helpers::cpu
#endif
