#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ndg::core {

// The numbers are ND4J's, as in its files and dArgs, and the C ABI's.
enum class DType : uint8_t {
  Bool = 1,
  Float16 = 3,
  Float32 = 5,
  Float64 = 6,
  Int8 = 7,
  Int16 = 8,
  Int32 = 9,
  Int64 = 10,
  UInt8 = 11,
  UInt16 = 12,
  UInt32 = 13,
  UInt64 = 14,
  BFloat16 = 17,
  Utf8 = 50,  // An element is a std::string, so such arrays live on the host alone.
};

inline constexpr std::array kAllDTypes = {
    DType::Bool,   DType::Int8,   DType::Int16,   DType::Int32,    DType::Int64,   DType::UInt8,   DType::UInt16,
    DType::UInt32, DType::UInt64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64, DType::Utf8};

constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
constexpr bool is_floating(DType dtype) { return is_half(dtype) || dtype == DType::Float32 || dtype == DType::Float64; }
constexpr bool is_signed_integer(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::Int64; }
constexpr bool is_unsigned_integer(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }
constexpr bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }

int64_t size_of(DType dtype);

// NumPy's name for the type, such as "float32". Being format_as, it is also how fmt prints a DType.
std::string_view format_as(DType dtype);
std::optional<DType> dtype_from_name(std::string_view name);
std::optional<DType> dtype_from_number(int64_t number);

// The one promotion table: the type in which two operands meet. Two integers always meet in an integer.
DType promote(DType a, DType b);

// The type of a result that needs a fraction: `dtype` itself if it has one, else float32.
constexpr DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

// The type that values of `dtype` are widened to for arithmetic: int32, int64, uint64, float32 or float64.
constexpr DType compute_type(DType dtype) {
  switch (dtype) {
    case DType::Float16:
    case DType::BFloat16: return DType::Float32;
    case DType::UInt32: return DType::Int64;
    case DType::Bool:
    case DType::Int8:
    case DType::Int16:
    case DType::UInt8:
    case DType::UInt16: return DType::Int32;
    default: return dtype;
  }
}

}  // namespace ndg::core
