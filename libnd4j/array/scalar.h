#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <variant>

#include "libnd4j/array/dtype.h"

namespace ndg::core {

// A Scalar holds one number exactly, since a 64-bit integer does not survive a trip through double.
class Scalar {
 public:
  template <std::floating_point T>
  Scalar(T value) : value_(static_cast<double>(value)) {}
  template <std::signed_integral T>
  Scalar(T value) : value_(static_cast<int64_t>(value)) {}
  template <std::unsigned_integral T>
  Scalar(T value) : value_(static_cast<uint64_t>(value)) {}

  // These return the min and the max of a dtype, which are the infinities for a floating one.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  bool is_floating() const { return std::holds_alternative<double>(value_); }
  // Returns whether an integer or boolean type holds this number exactly. A floating type takes any, by rounding.
  bool fits(DType dtype) const;

  double to_double() const;
  // Returns the low 64 bits of the whole part. A floating value out of range saturates, and NaN gives 0.
  int64_t to_int64() const;
  // Casts this number to `dtype`, and returns its bit pattern in compute_type(dtype).
  uint64_t bits(DType dtype) const;

  friend std::string format_as(const Scalar& scalar);

 private:
  std::variant<int64_t, uint64_t, double> value_;
};

}  // namespace ndg::core
