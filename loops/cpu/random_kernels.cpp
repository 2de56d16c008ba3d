// These kernels fill a tile with random numbers, by Philox4x32-10 in SIMD, and the Box-Muller transform for normal
// ones.
#include <algorithm>

#include "loops/cpu/dispatch.h"
#include "loops/cpu/tile_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loops/cpu/random_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must come after highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename D>
struct Halves {
  hn::Vec<D> high;
  hn::Vec<D> low;
};

template <typename D>
HWY_INLINE Halves<D> multiply_wide(D d, hn::Vec<D> x, uint32_t factor) {
  const auto even = hn::BitCast(d, hn::MulEven(x, hn::Set(d, factor)));
  const auto odd = hn::BitCast(d, hn::MulOdd(x, hn::Set(d, factor)));
  return {hn::InterleaveOdd(d, even, odd), hn::InterleaveEven(d, even, odd)};
}

// A BlockBatch holds the Philox blocks for some of a tile's elements, and their four values each. Both are stored word
// by word.
class BlockBatch {
 public:
  static constexpr int64_t kCapacity = kTileCapacity / 4 + 64;

  template <typename BlockNumber>
  void generate(const scalar::RandomKey key, int64_t count, const BlockNumber& block_number) {
    count_ = count;
    for (int64_t i = 0; i < count; ++i) {
      const scalar::RandomBlock block = scalar::counter_of(key, block_number(i));
      words_[0][i] = block.w0;
      words_[1][i] = block.w1;
      words_[2][i] = block.w2;
      words_[3][i] = block.w3;
    }
    for (int64_t first = 0; first < count; first += static_cast<int64_t>(hn::Lanes(Words()))) encrypt(first, key.seed);
  }

  void make_uniform() {
    for (int word = 0; word < 4; ++word) {
      for (int64_t i = 0; i < count_; ++i) values_[word][i] = scalar::unit_float(words_[word][i]);
    }
  }

  // This is the Box-Muller transform, as in scalar::normal.
  void make_normal() {
    const hn::CappedTag<float, 64> d;
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    for (int word = 0; word < 4; word += 2) {
      float* even = values_[word].data();
      float* odd = values_[word + 1].data();
      for (int64_t i = 0; i < count_; ++i) {
        even[i] = scalar::positive_unit_float(words_[word][i]);
        odd[i] = scalar::centred_angle(words_[word + 1][i]);
      }
      for (int64_t i = 0; i < count_; i += lanes) {
        const auto radius = hn::Sqrt(hn::Mul(hn::Set(d, -2.0F), hn::Log(d, hn::LoadN(d, even + i, count_ - i))));
        const auto angle = hn::LoadN(d, odd + i, count_ - i);
        hn::StoreU(hn::Mul(radius, hn::Cos(d, angle)), d, even + i);
        hn::StoreU(hn::Mul(radius, hn::Sin(d, angle)), d, odd + i);
      }
    }
  }

  float value(int64_t block, int64_t position) const { return values_[position & 3][block]; }

  void interleave_into(float* HWY_RESTRICT result, int64_t blocks) const {
    for (int64_t i = 0; i < blocks; ++i) {
      for (int word = 0; word < 4; ++word) result[4 * i + word] = values_[word][i];
    }
  }

 private:
  using Words = hn::CappedTag<uint32_t, 64>;

  // This is scalar::philox on a vector of counters. The compiler would widen them to 64 bits, and be far slower.
  void encrypt(int64_t first, uint64_t key) {
    const Words d;
    const auto load = [&](int word) HWY_ATTR { return hn::LoadN(d, words_[word].data() + first, count_ - first); };
    auto w0 = load(0);
    auto w1 = load(1);
    auto w2 = load(2);
    auto w3 = load(3);
    for (uint32_t round = 0; round < scalar::kPhiloxRounds; ++round) {
      const auto key0 = hn::Set(d, static_cast<uint32_t>(key) + round * scalar::kPhiloxKeyStep0);
      const auto key1 = hn::Set(d, static_cast<uint32_t>(key >> 32) + round * scalar::kPhiloxKeyStep1);
      const auto [high0, low0] = multiply_wide(d, w0, scalar::kPhiloxMultiplier0);
      const auto [high1, low1] = multiply_wide(d, w2, scalar::kPhiloxMultiplier1);
      w0 = hn::Xor3(high1, w1, key0);
      w1 = low1;
      w2 = hn::Xor3(high0, w3, key1);
      w3 = low0;
    }
    for (int word = 0; const auto& result : {w0, w1, w2, w3}) hn::StoreU(result, d, words_[word++].data() + first);
  }

  int64_t count_ = 0;
  std::array<std::array<uint32_t, kCapacity>, 4> words_;
  std::array<std::array<float, kCapacity>, 4> values_;
};

bool are_consecutive(const int64_t* positions, int64_t count) {
  int64_t differences = 0;
  for (int64_t i = 0; i < count; ++i) differences |= (positions[i] - i) ^ positions[0];
  return differences == 0;
}

// Consecutive elements share their blocks. Others pay for a block each, and get the same values.
template <void (BlockBatch::*MakeValues)()>
void draw_floats(const TileCall& call) {
  const auto* positions = static_cast<const int64_t*>(call.arguments[0]);
  auto* result = static_cast<float*>(call.result);
  BlockBatch batch;
  if (are_consecutive(positions, call.count)) {
    const int64_t first = positions[0] >> 2;
    batch.generate(call.key, (positions[call.count - 1] >> 2) - first + 1, [first](int64_t i) { return first + i; });
    (batch.*MakeValues)();
    const int64_t whole_blocks = positions[0] % 4 == 0 ? call.count / 4 : 0;
    batch.interleave_into(result, whole_blocks);
    for (int64_t i = 4 * whole_blocks; i < call.count; ++i)
      result[i] = batch.value((positions[i] >> 2) - first, positions[i]);
    return;
  }
  for (int64_t start = 0; start < call.count; start += BlockBatch::kCapacity) {
    const int64_t count = std::min(BlockBatch::kCapacity, call.count - start);
    batch.generate(call.key, count, [&](int64_t i) { return positions[start + i] >> 2; });
    (batch.*MakeValues)();
    for (int64_t i = 0; i < count; ++i) result[start + i] = batch.value(i, positions[start + i]);
  }
}

template <auto Sample, size_t... Parameters>
void draw_each(const TileCall& tile) {
  const TileCall call = tile;
  const auto sample = [&](int64_t i) {
    return Sample(call.key, static_cast<const int64_t*>(call.arguments[0])[i],
                  static_cast<const double*>(call.arguments[Parameters])[i]...);
  };
  auto* HWY_RESTRICT result = static_cast<decltype(sample(0))*>(call.result);
  for (int64_t i = 0; i < call.count; ++i) result[i] = sample(i);
}

}  // namespace

ComputeKernel find_random_kernel(Primitive primitive) {
  switch (primitive) {
    case Primitive::Uniform: return &draw_floats<&BlockBatch::make_uniform>;
    case Primitive::Normal: return &draw_floats<&BlockBatch::make_normal>;
    case Primitive::Nd4jUniform: return &draw_each<scalar::nd4j_uniform>;
    case Primitive::GammaSample: return &draw_each<scalar::gamma_sample, 1>;
    case Primitive::PoissonSample: return &draw_each<scalar::poisson_sample, 1>;
    case Primitive::BinomialSample: return &draw_each<scalar::binomial_sample, 1, 2>;
    case Primitive::TruncatedNormalSample: return &draw_each<scalar::truncated_normal_sample>;
    case Primitive::Shuffled: return &draw_each<scalar::shuffled, 1>;
    default: return nullptr;
  }
}

}  // namespace ndg::core::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::cpu {

ComputeKernel random_kernel(Primitive primitive) { return NDG_DISPATCH(find_random_kernel)(primitive); }

}  // namespace ndg::core::cpu
#endif
