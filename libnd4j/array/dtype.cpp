#include "libnd4j/array/dtype.h"

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

// Returns the narrowest signed integer that holds every value of an unsigned one, or int64 if none does.
DType signed_integer_above(DType without_sign) {
  for (const DType dtype : kAllDTypes) {
    if (is_signed_integer(dtype) && size_of(dtype) == 2 * size_of(without_sign)) return dtype;
  }
  return DType::Int64;
}

}  // namespace

std::optional<DType> dtype_from_name(std::string_view name) { return find_dtype(&DTypeInfo::name, name); }

std::optional<DType> dtype_from_number(int64_t number) {
  for (DType dtype : kAllDTypes) {
    if (static_cast<int64_t>(dtype) == number) return dtype;
  }
  return std::nullopt;
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  require(a != DType::Utf8 && b != DType::Utf8 && !is_storage_only(a) && !is_storage_only(b),
          "{} and {} have no common type", a, b);
  if (a == DType::Bool) return b;
  if (b == DType::Bool) return a;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (is_floating(a) && size_of(a) == size_of(b)) return DType::Float32;
  if (is_signed_integer(a) == is_signed_integer(b)) return size_of(a) > size_of(b) ? a : b;
  const DType with_sign = is_signed_integer(a) ? a : b;
  const DType without_sign = is_signed_integer(a) ? b : a;
  return size_of(with_sign) > size_of(without_sign) ? with_sign : signed_integer_above(without_sign);
}

}  // namespace ndg::core
