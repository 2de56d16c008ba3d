// These kernels are plain loops over the scalar primitives, which the compiler vectorises for each of Highway's
// targets.
#include <limits>

#include "loops/cpu/dispatch.h"
#include "loops/cpu/tile_kernels.h"
#include "loops/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loops/cpu/arithmetic_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::cpu::HWY_NAMESPACE {
namespace {

// The result is apart from each argument, or is that very argument.
template <typename Function, typename Result, typename... Arguments>
HWY_INLINE void map_each(int64_t count, Result* result, const Arguments*... arguments) {
#if HWY_COMPILER_GCC_ACTUAL
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count; ++i) result[i] = Function{}(arguments[i]...);
}

template <typename Function, typename First, typename T, int Arity>
void map_tile(const TileCall& call) {
  const auto* a = static_cast<const First*>(call.arguments[0]);
  const auto* b = static_cast<const T*>(call.arguments[1]);
  if constexpr (Arity == 1) {
    map_each<Function>(call.count, static_cast<decltype(Function{}(*a))*>(call.result), a);
  } else if constexpr (Arity == 2) {
    map_each<Function>(call.count, static_cast<decltype(Function{}(*a, *b))*>(call.result), a, b);
  } else {
    map_each<Function>(call.count, static_cast<T*>(call.result), a, b, static_cast<const T*>(call.arguments[2]));
  }
}

template <typename T, int Arity, Domain Kind, typename Function>
ComputeKernel kernel_of(Function /*function*/) {
  if constexpr (Kind == (scalar::kIsFloat<T> ? Domain::Integer : Domain::Floating))
    return nullptr;
  else  // The first of a choice's three arguments is a condition.
    return &map_tile<Function, std::conditional_t<Arity == 3 && Kind == Domain::Number, scalar::I32, T>, T, Arity>;
}

// A float saturates to a short integer in its own lanes, where the general form would narrow and widen them.
template <typename To, typename From>
HWY_INLINE auto cast(From x) {
  if constexpr (scalar::kIsFloat<From> && std::is_integral_v<To> && sizeof(To) <= 2) {
    constexpr auto kLow = static_cast<From>(std::numeric_limits<To>::min());
    constexpr auto kHigh = static_cast<From>(std::numeric_limits<To>::max());
    const From number = x == x ? x : 0;
    const From above = number > kLow ? number : kLow;
    return static_cast<scalar::I32>(above < kHigh ? above : kHigh);
  } else {
    return scalar::widen(scalar::narrow<To>(x));
  }
}

template <typename T>
ComputeKernel kernel_for_type(Primitive primitive) {
#define NDG_KERNEL(name, function, arity, domain) \
  case Primitive::name: return kernel_of<T, arity, Domain::domain>([](auto... x) { return scalar::function(x...); });
  switch (primitive) {
    NDG_ARITHMETIC_PRIMITIVES(NDG_KERNEL)
    NDG_KERNEL(Choose, choose, 3, Number)
    default: return nullptr;
  }
#undef NDG_KERNEL
}

}  // namespace

ComputeKernel find_arithmetic_kernel(Primitive primitive, DType dtype) {
  return with_compute_type(dtype, [&]<typename T>(T) { return kernel_for_type<T>(primitive); });
}

ComputeKernel find_cast_kernel(DType from, DType to) {
  return with_compute_type(from, [&]<typename From>(From) {
    return with_stored_type(
        to, []<typename To>(To) { return kernel_of<From, 1, Domain::Conversion>([](From x) { return cast<To>(x); }); });
  });
}

}  // namespace ndg::core::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::cpu {

ComputeKernel arithmetic_kernel(Primitive primitive, DType dtype) {
  return NDG_DISPATCH(find_arithmetic_kernel)(primitive, dtype);
}

ComputeKernel cast_kernel(DType from_compute_type, DType to) {
  return NDG_DISPATCH(find_cast_kernel)(from_compute_type, to);
}

}  // namespace ndg::core::cpu
#endif
