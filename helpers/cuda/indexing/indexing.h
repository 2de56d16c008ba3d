#pragma once

#include <span>

#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

// For each of `count` positions along an axis of this length, holds the indices and weights of some slices.
struct Taps {
  const int64_t* indices;
  const std::byte* weights;
  int64_t length;
  int64_t count;
  int64_t taps;
};

// An interpolation takes weighted sums along one axis, or two neighbours, between `outer` and `inner`.
struct Interpolation {
  DType dtype;
  const std::byte* source;
  int64_t outer;
  SmallVector<Taps, 2> axes;
  int64_t inner;
  std::byte* output;
};

// Only these bits of some keys can change their order. Floats that were widened from a half type need no low bits, and
// small integers that are not negative no high ones.
struct KeyBits {
  int64_t first = 0;
  int64_t end = 64;
};

// A bad label is made 0, so that no later kernel reports it again.
void check_labels(Device device, std::span<int64_t> labels, int64_t classes);
void take(Device device, const Take& problem);
void interpolate(Device device, const Interpolation& problem);
void put(Device device, const Put& problem);
void argsort(Device device, const Argsort& problem, KeyBits bits);
void scan(Device device, const Scan& problem);
void search(Device device, const Search& problem);

}  // namespace ndg::core::helpers::cuda
