#include "libnd4j/array/scalar.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <limits>

namespace ndg::core {
namespace {

int64_t wrap_to(DType dtype, int64_t value) {
  const int64_t spare_bits = 64 - info_of(dtype).bits;
  const uint64_t top_aligned = static_cast<uint64_t>(value) << spare_bits;
  return is_signed_integer(dtype) ? static_cast<int64_t>(top_aligned) >> spare_bits
                                  : static_cast<int64_t>(top_aligned >> spare_bits);
}

}  // namespace

Scalar Scalar::lowest(DType dtype) {
  if (core::is_floating(dtype)) return -std::numeric_limits<double>::infinity();
  return is_signed_integer(dtype) ? std::numeric_limits<int64_t>::min() >> (64 - info_of(dtype).bits) : 0;
}

Scalar Scalar::highest(DType dtype) {
  if (core::is_floating(dtype)) return std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool) return 1;
  return std::numeric_limits<uint64_t>::max() >> (64 - info_of(dtype).bits + (is_signed_integer(dtype) ? 1 : 0));
}

bool Scalar::fits(DType dtype) const {
  if (core::is_floating(dtype)) return true;
  const double value = to_double();
  if (is_floating() && !(value == std::trunc(value) && value >= -0x1p63 && value < 0x1p64)) return false;
  if (value < 0) return to_int64() >= lowest(dtype).to_int64();
  return static_cast<uint64_t>(to_int64()) <= static_cast<uint64_t>(highest(dtype).to_int64());
}

double Scalar::to_double() const {
  return std::visit([](auto value) { return static_cast<double>(value); }, value_);
}

int64_t Scalar::to_int64() const {
  if (!is_floating()) return std::visit([](auto value) { return static_cast<int64_t>(value); }, value_);
  const double value = to_double();
  if (std::isnan(value)) return 0;
  if (value >= 0x1p64) return std::numeric_limits<int64_t>::max();
  if (value < -0x1p63) return std::numeric_limits<int64_t>::min();
  return value < 0 ? static_cast<int64_t>(value) : static_cast<int64_t>(static_cast<uint64_t>(value));
}

uint64_t Scalar::bits(DType dtype) const {
  if (dtype == DType::Float64) return std::bit_cast<uint64_t>(to_double());
  if (core::is_floating(dtype)) return std::bit_cast<uint32_t>(static_cast<float>(to_double()));
  if (dtype == DType::Bool) return to_double() != 0 ? 1 : 0;
  const int64_t wrapped = wrap_to(dtype, to_int64());
  return compute_type(dtype) == DType::Int32 ? static_cast<uint32_t>(wrapped) : static_cast<uint64_t>(wrapped);
}

std::string format_as(const Scalar& scalar) {
  return std::visit([](auto value) { return fmt::to_string(value); }, scalar.value_);
}

}  // namespace ndg::core
