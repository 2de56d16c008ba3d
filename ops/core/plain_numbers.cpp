#include "ops/core/plain_numbers.h"

#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

// Each limit is half way from the dtype's greatest number to the next power of two, where rounding gives an infinity.
bool overflows(double number, DType dtype) {
  const double magnitude = std::isfinite(number) ? std::abs(number) : 0;
  const double max = info_of(dtype).max_finite;
  return is_floating(dtype) && magnitude > max && magnitude >= (max + std::ldexp(2.0, std::ilogb(max))) / 2;
}

DType wide_enough(DType dtype, double number) {
  if (!overflows(number, dtype)) return dtype;
  return overflows(number, DType::Float32) ? DType::Float64 : DType::Float32;
}

}  // namespace

DType dtype_beside(const Scalar& number, std::span<const DType> dtypes) {
  const auto floating = std::ranges::find_if(dtypes, is_floating);
  if (floating != dtypes.end()) return wide_enough(*floating, number.to_double());
  if (number.is_floating()) return wide_enough(DType::Float32, number.to_double());
  const auto holder = std::ranges::find_if(dtypes, [&](DType each) { return is_integer(each) && number.fits(each); });
  return holder != dtypes.end() ? *holder : number.fits(DType::Int64) ? DType::Int64 : DType::UInt64;
}

// This op applies the rule in a graph, where some of the dtypes are known only once it runs.
void declare_plain_numbers(Registry& registry) {
  registry
      .declare("number_beside", "The value as a scalar, of the dtype that a plain number takes beside these arrays.")
      .inputs({variadic("arrays")})
      .attributes({attr::number("value").or_input(0)})
      .composite([](const Inputs& x, const Call& call) {
        SmallVector<DType> dtypes;
        for (size_t i = 0; i < call.input_count(); ++i) dtypes.push_back(x[i].dtype());
        const Scalar value = call.scalar("value");
        return full(x[0].builder(), {dtype_beside(value, {dtypes.data(), dtypes.size()}), {}}, value);
      })
      .sample({SampleInput{{3, 12}}}, {{"value", 2}});
}

}  // namespace ndg::core
