// The random primitives use the counter-based generator Philox4x32-10. Each is a pure function of a key and an
// element's position, so elements can be filled in any order, on any device. The JIT compiles this file too.
#pragma once

#ifndef __CUDACC_RTC__
#include "loops/scalar_special.h"
#endif

namespace ndg::core::scalar {

inline constexpr F64 kTwoPi = 6.283185307179586;

struct RandomKey {
  U64 seed;    // ND4J's generator keeps its root word here.
  U64 draw;    // ND4J's generator keeps its node word here.
  U32 stream;  // This number, below 256, tells apart the random primitives of one formula.
};

struct RandomBlock {
  U32 w0, w1, w2, w3;

  NDG_INLINE U32 word(I64 index) const {
    return (index & 2) != 0 ? ((index & 1) != 0 ? w3 : w2) : ((index & 1) != 0 ? w1 : w0);
  }
};

// The constants are from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
inline constexpr int kPhiloxRounds = 10;
inline constexpr U32 kPhiloxMultiplier0 = 0xD2511F53;
inline constexpr U32 kPhiloxMultiplier1 = 0xCD9E8D57;
inline constexpr U32 kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr U32 kPhiloxKeyStep1 = 0xBB67AE85;

NDG_INLINE RandomBlock philox(RandomBlock counter, U64 key) {
  auto key0 = static_cast<U32>(key);
  auto key1 = static_cast<U32>(key >> 32);
#ifdef __CUDACC_RTC__
#pragma unroll
#endif
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const U64 first = U64{kPhiloxMultiplier0} * counter.w0;
    const U64 second = U64{kPhiloxMultiplier1} * counter.w2;
    counter = {static_cast<U32>(second >> 32) ^ counter.w1 ^ key0, static_cast<U32>(second),
               static_cast<U32>(first >> 32) ^ counter.w3 ^ key1, static_cast<U32>(first)};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return counter;
}

// Four neighbouring elements share a block, unless they need an unknown number of words, as a Sampler does.
NDG_INLINE RandomBlock counter_of(const RandomKey& key, I64 block, U32 attempt = 0) {
  return {static_cast<U32>(block), static_cast<U32>(block >> 32) | key.stream << 24, static_cast<U32>(key.draw),
          static_cast<U32>(key.draw >> 32) ^ attempt << 16};
}

NDG_INLINE RandomBlock random_block(const RandomKey& key, I64 block, U32 attempt = 0) {
  return philox(counter_of(key, block, attempt), key.seed);
}

NDG_INLINE F32 unit_float(U32 word) { return static_cast<F32>(static_cast<I32>(word >> 8)) * 0x1p-24F; }
// The result is in (0, 1], and is finer near 0, which is where the tails of the normal distribution come from.
NDG_INLINE F32 positive_unit_float(U32 word) { return static_cast<F32>(static_cast<I32>(word >> 1 | 1)) * 0x1p-31F; }
NDG_INLINE F32 centred_angle(U32 word) { return (unit_float(word) - 0.5F) * static_cast<F32>(kTwoPi); }

#ifdef __CUDACC_RTC__
// Returns the value of one element of a block. The CPU makes a batch of them at once, in cpu/random_kernels.cpp.
NDG_INLINE F32 uniform_in(const RandomBlock& block, I64 position) { return unit_float(block.word(position)); }

// This is the Box-Muller transform, with one pair of words for each pair of elements.
NDG_INLINE F32 normal_in(const RandomBlock& block, I64 position) {
  F32 radius = -2.0F * log(positive_unit_float(block.word(position & 2)));
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(radius));
  const F32 angle = centred_angle(block.word(position | 1));
  return radius * ((position & 1) != 0 ? __sinf(angle) : __cosf(angle));
}

NDG_INLINE F32 uniform(const RandomKey& key, I64 position) {
  return uniform_in(random_block(key, position >> 2), position);
}
NDG_INLINE F32 normal(const RandomKey& key, I64 position) {
  return normal_in(random_block(key, position >> 2), position);
}
#endif

NDG_INLINE F32 nd4j_uniform(const RandomKey& key, I64 position) {
  const U32 index = static_cast<U32>(position) + 2;
  const auto node = static_cast<U32>(key.draw);
  const U32 first = static_cast<U32>(key.seed) | index * (node + 24243287);
  const U32 mixed = (first ^ node ^ index * (first + 723829)) * 0x9E3779BB;
  return static_cast<F32>(static_cast<I32>((mixed << 5 | mixed >> 27) * 5 >> 9)) * 0x1p-23F;
}

// A Sampler gives one element its own sequence of draws, for rejection sampling. It works in float64, so that both
// devices accept the same draws.
class Sampler {
 public:
  NDG_INLINE Sampler(const RandomKey& key, I64 position) : key_(key), position_(position) {}

  // The result is in (0, 1).
  NDG_FUNCTION F64 uniform() {
    const RandomBlock block = random_block(key_, position_, attempt_++);
    return (static_cast<F64>(U64{block.w0} << 20 | block.w1 >> 12) + 0.5) * 0x1p-52;
  }

  NDG_FUNCTION F64 normal() {
    const F64 radius = sqrt(-2 * log(uniform()));
    return radius * cos(kTwoPi * uniform());
  }

  // This is Marsaglia and Tsang's method (2000).
  NDG_FUNCTION F64 gamma(F64 shape) {
    const F64 boost = shape < 1 ? pow(uniform(), 1 / shape) : 1;
    const F64 d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    while (true) {
      const F64 x = normal();
      const F64 root = 1 + x / sqrt(9 * d);
      const F64 v = root * root * root;
      if (v > 0 && log(uniform()) < x * x / 2 + d * (1 - v + log(v))) return boost * d * v;
    }
  }

  // This follows Knuth, section 3.4.1: the median of the trials' uniforms is beta-distributed, and settles half of
  // them.
  NDG_FUNCTION F64 binomial(F64 trials, F64 p) {
    F64 successes = 0;
    while (trials > 16) {
      const F64 rank = floor(trials / 2) + 1;
      const F64 below = gamma(rank);
      const F64 median = below / (below + gamma(trials + 1 - rank));
      if (median < p) {
        successes += rank;
        trials -= rank;
        p = (p - median) / (1 - median);
      } else {
        trials = rank - 1;
        p /= median;
      }
    }
    for (int trial = 0; trial < trials; ++trial) successes += uniform() < p ? 1 : 0;
    return successes;
  }

  // This follows Knuth too: the time of a late arrival is gamma-distributed, and settles all the arrivals before it.
  NDG_FUNCTION F64 poisson(F64 rate) {
    F64 arrivals = 0;
    while (rate > 16) {
      const F64 rank = floor(rate * 0.875);
      const F64 time = gamma(rank);
      if (time >= rate) return arrivals + binomial(rank - 1, rate / time);
      arrivals += rank;
      rate -= time;
    }
    F64 left = uniform();
    F64 chance = exp(-rate);
    for (int count = 1; left > chance && chance > 0; ++count) {
      left -= chance;
      chance *= rate / count;
      arrivals += 1;
    }
    return arrivals;
  }

 private:
  RandomKey key_;
  I64 position_;
  U32 attempt_ = 0;
};

// A parameter outside its distribution's range gives NaN.
NDG_FUNCTION F64 gamma_sample(const RandomKey& key, I64 position, F64 shape) {
  return shape > 0 && shape < 1e300 ? Sampler(key, position).gamma(shape) : not_a_number();
}

NDG_FUNCTION F64 poisson_sample(const RandomKey& key, I64 position, F64 rate) {
  return rate >= 0 && rate < 0x1p63 ? Sampler(key, position).poisson(rate) : not_a_number();
}

NDG_FUNCTION F64 binomial_sample(const RandomKey& key, I64 position, F64 trials, F64 p) {
  const bool valid = trials >= 0 && trials < 0x1p63 && p >= 0 && p <= 1;
  return valid ? Sampler(key, position).binomial(floor(trials), p) : not_a_number();
}

// Draws a standard normal value within two deviations, by rejection.
NDG_FUNCTION F64 truncated_normal_sample(const RandomKey& key, I64 position) {
  Sampler sampler(key, position);
  while (true) {
    const F64 x = sampler.normal();
    if (fabs(x) <= 2) return x;
  }
}

// Returns where a random permutation of [0, count) sends `position`. A Feistel network permutes the next power of four,
// and is applied until the result is in range (cycle walking). Its halves have at least four bits, as narrower ones mix
// badly.
NDG_FUNCTION I64 shuffled(const RandomKey& key, I64 position, F64 count) {
  const RandomBlock block = random_block(key, 0);
  int half = 4;
  while (static_cast<F64>(U64{1} << 2 * half) < count) ++half;
  const U64 mask = (U64{1} << half) - 1;
  auto at = static_cast<U64>(position);
  do {
    for (U64 round = 0; round < 12; ++round) {
      U64 hash = ((at & mask) + (round << 32) + (U64{block.w0} << 32 | block.w1)) * 0x9E3779B97F4A7C15;
      hash = (hash ^ hash >> 32 ^ (U64{block.w2} << 32 | block.w3)) * 0xBF58476D1CE4E5B9;
      at = (at & mask) << half | (at >> half ^ hash >> (64 - half));
    }
  } while (static_cast<F64>(at) >= count && static_cast<F64>(position) < count);
  return static_cast<I64>(at);
}

}  // namespace ndg::core::scalar
