// Loads and stores vectors of floats that are kept as float32, or in a half type.
#if defined(NDGRAPH_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NDGRAPH_HALVES_INL_H
#undef NDGRAPH_HALVES_INL_H
#else
#define NDGRAPH_HALVES_INL_H
#endif

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {

// These two reach no further than `count` elements.
template <typename T>
HWY_INLINE Vector load_widened(const T* from, int64_t count = kLanes) {
  if constexpr (std::is_same_v<T, float>) {
    return load(from, count);
  } else {
    const hn::Rebind<uint16_t, Floats> bits;
    const auto* words = reinterpret_cast<const uint16_t*>(from);
    const auto halves = count >= kLanes ? hn::LoadU(bits, words) : hn::LoadN(bits, words, count);
    const Vector wide = hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<T, Floats>(), halves));
    if constexpr (std::is_same_v<T, hwy::bfloat16_t> || HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64) return wide;
    // Without an instruction for it, Highway takes an infinity or a NaN for a number of 2^16 or more.
    return hn::IfThenElse(hn::Lt(hn::Abs(wide), splat(0x1p16F)), wide, hn::Or(wide, splat(Activation::kInfinity)));
  }
}

template <typename T>
HWY_INLINE void store_narrowed(Vector value, T* to, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    store(value, to, count);
  } else {
    const hn::Rebind<uint16_t, Floats> bits;
    hn::StoreN(hn::BitCast(bits, hn::DemoteTo(hn::Rebind<T, Floats>(), value)), bits, reinterpret_cast<uint16_t*>(to),
               count);
  }
}

// Calls use(elements) with the address as a pointer to its dtype's elements.
template <typename Use>
HWY_INLINE void with_elements(DType dtype, std::byte* address, const Use& use) {
  if (dtype == DType::Float16) return use(reinterpret_cast<hwy::float16_t*>(address));
  if (dtype == DType::BFloat16) return use(reinterpret_cast<hwy::bfloat16_t*>(address));
  use(reinterpret_cast<float*>(address));
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
