#include "libnd4j/array/dtype.h"

#include <string>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

DType signed_integer_of_size(int64_t bytes) {
  if (bytes == 2) return DType::Int16;
  return bytes == 4 ? DType::Int32 : DType::Int64;
}

}  // namespace

int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::Bool:
    case DType::Int8:
    case DType::UInt8: return 1;
    case DType::Float16:
    case DType::BFloat16:
    case DType::Int16:
    case DType::UInt16: return 2;
    case DType::Float32:
    case DType::Int32:
    case DType::UInt32: return 4;
    case DType::Utf8: return sizeof(std::string);
    default: return 8;
  }
}

std::string_view format_as(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::Float16: return "float16";
    case DType::BFloat16: return "bfloat16";
    case DType::Float32: return "float32";
    case DType::Float64: return "float64";
    case DType::Int8: return "int8";
    case DType::Int16: return "int16";
    case DType::Int32: return "int32";
    case DType::Int64: return "int64";
    case DType::UInt8: return "uint8";
    case DType::UInt16: return "uint16";
    case DType::UInt32: return "uint32";
    case DType::UInt64: return "uint64";
    case DType::Utf8: return "utf8";
  }
  return "unknown";
}

std::optional<DType> dtype_from_name(std::string_view name) {
  for (DType dtype : kAllDTypes) {
    if (format_as(dtype) == name) return dtype;
  }
  return std::nullopt;
}

std::optional<DType> dtype_from_number(int64_t number) {
  for (DType dtype : kAllDTypes) {
    if (static_cast<int64_t>(dtype) == number) return dtype;
  }
  return std::nullopt;
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  require(a != DType::Utf8 && b != DType::Utf8, "{} and {} have no common type", a, b);
  if (a == DType::Bool) return b;
  if (b == DType::Bool) return a;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (is_half(a) && is_half(b)) return DType::Float32;
  if (is_signed_integer(a) == is_signed_integer(b)) return size_of(a) > size_of(b) ? a : b;
  const DType with_sign = is_signed_integer(a) ? a : b;
  const DType without_sign = is_signed_integer(a) ? b : a;
  return size_of(with_sign) > size_of(without_sign) ? with_sign : signed_integer_of_size(2 * size_of(without_sign));
}

}  // namespace ndg::core
