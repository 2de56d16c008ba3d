// The one table of dtypes. To add a dtype, add its row here and its conversions to loops/scalar_types.h.
#pragma once

#include <array>
#include <cfloat>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

// A row gives the enumerator, its number, its type in loops/scalar_types.h, and then the members of DTypeInfo from
// `name` on. The numbers are the C ABI's, and those below 64 are ND4J's too, as in its files and dArgs.
// clang-format off

// These only store values, one to a byte, and have ml_dtypes' names. Ops cast them and move them, but do not compute in
// them. Neither NumPy's files nor ND4J's can hold them.
#define NDG_STORAGE_ONLY_DTYPES(ROW) \
  ROW(Float8E4M3,   64, F8E4M3,   "float8_e4m3fn",   Floating, 8, Float32, 3, 0x1p-6,   448,     17, 10, "", "", 0) \
  ROW(Float8E4M3UZ, 65, F8E4M3UZ, "float8_e4m3fnuz", Floating, 8, Float32, 3, 0x1p-7,   240,     18, 11, "", "", 0) \
  ROW(Float8E5M2,   66, F8E5M2,   "float8_e5m2",     Floating, 8, Float32, 2, 0x1p-14,  57344,   19, 12, "", "", 0) \
  ROW(Float8E5M2UZ, 67, F8E5M2UZ, "float8_e5m2fnuz", Floating, 8, Float32, 2, 0x1p-15,  57344,   20, 13, "", "", 0) \
  ROW(Float8E8M0,   68, F8E8M0,   "float8_e8m0fnu",  Floating, 8, Float32, 0, 0x1p-127, 0x1p127, 24, 14, "", "", 0) \
  ROW(Float6E2M3,   69, F6E2M3,   "float6_e2m3fn",   Floating, 6, Float32, 3, 1,        7.5,     27, -1, "", "", 0) \
  ROW(Float6E3M2,   70, F6E3M2,   "float6_e3m2fn",   Floating, 6, Float32, 2, 0x1p-2,   28,      28, -1, "", "", 0) \
  ROW(Float4E2M1,   71, F4E2M1,   "float4_e2m1fn",   Floating, 4, Float32, 1, 1,        6,       23, -1, "", "", 0) \
  ROW(Int4,  72, I4, "int4",  SignedInteger,   4, Int32, 0, 0, 0, 22, -1, "", "", 0) \
  ROW(UInt4, 73, U4, "uint4", UnsignedInteger, 4, Int32, 0, 0, 0, 21, -1, "", "", 0) \
  ROW(Int2,  74, I2, "int2",  SignedInteger,   2, Int32, 0, 0, 0, 26, -1, "", "", 0) \
  ROW(UInt2, 75, U2, "uint2", UnsignedInteger, 2, Int32, 0, 0, 0, 25, -1, "", "", 0)

#define NDG_NUMERIC_DTYPES(ROW) \
  ROW(Bool,      1, Bool, "bool",     Bool,             8, Int32,    0, 0, 0, 9,  6, "b1", "BOOL",   0x080000) \
  ROW(Int8,      7, I8,   "int8",     SignedInteger,    8, Int32,    0, 0, 0, 3,  0, "i1", "BYTE",   0x008000) \
  ROW(Int16,     8, I16,  "int16",    SignedInteger,   16, Int32,    0, 0, 0, 5,  0, "i2", "SHORT",  0x010000) \
  ROW(Int32,     9, I32,  "int32",    SignedInteger,   32, Int32,    0, 0, 0, 6,  0, "i4", "INT",    0x020000) \
  ROW(Int64,    10, I64,  "int64",    SignedInteger,   64, Int64,    0, 0, 0, 7,  0, "i8", "LONG",   0x040000) \
  ROW(UInt8,    11, U8,   "uint8",    UnsignedInteger,  8, Int32,    0, 0, 0, 2,  1, "u1", "UBYTE",  0x808000) \
  ROW(UInt16,   12, U16,  "uint16",   UnsignedInteger, 16, Int32,    0, 0, 0, 4,  1, "u2", "UINT16", 0x810000) \
  ROW(UInt32,   13, U32,  "uint32",   UnsignedInteger, 32, Int64,    0, 0, 0, 12, 1, "u4", "UINT32", 0x820000) \
  ROW(UInt64,   14, U64,  "uint64",   UnsignedInteger, 64, UInt64,   0, 0, 0, 13, 1, "u8", "UINT64", 0x840000) \
  ROW(Float16,   3, F16,  "float16",  Floating, 16, Float32, 10, 0x1p-14, 0x1.FFCp15, 10, 2, "f2", "HALF",     0x1000) \
  ROW(BFloat16, 17, BF16, "bfloat16", Floating, 16, Float32,  7, FLT_MIN, 0x1.FEp127, 16, 4, "V2", "BFLOAT16", 0x0800) \
  ROW(Float32,   5, F32,  "float32",  Floating, 32, Float32, 23, FLT_MIN, FLT_MAX,     1, 2, "f4", "FLOAT",    0x2000) \
  ROW(Float64,   6, F64,  "float64",  Floating, 64, Float64, 52, DBL_MIN, DBL_MAX,    11, 2, "f8", "DOUBLE",   0x4000) \
  NDG_STORAGE_ONLY_DTYPES(ROW)

// An element of text is a std::string, so such arrays live on the host alone.
#define NDG_DTYPES(ROW)   \
  NDG_NUMERIC_DTYPES(ROW) \
  ROW(Utf8,     50, void, "utf8",     Text,             0, Utf8,     0, 0, 0, 8, -1, "U",  "UTF8",   0x100000)
// clang-format on

namespace ndg::core {

#define NDG_ROW(enumerator, number, ...) enumerator = number,
enum class DType : uint8_t { NDG_DTYPES(NDG_ROW) };
#undef NDG_ROW

enum class DTypeKind : uint8_t { Bool, SignedInteger, UnsignedInteger, Floating, Text };

struct DTypeInfo {
  DType dtype;
  const char* scalar_name;  // JIT-compiled source refers to the type by this name.
  const char* name;         // This is NumPy's name, such as "float32".
  DTypeKind kind;
  int bits;  // This counts the bits of a value, which may not fill its byte. Text has 0.
  DType compute_type;

  // Only floating types have these three. An integer's limits follow from its kind and its bits.
  int mantissa_bits;
  double min_normal;
  double max_finite;

  int onnx_code;           // This is a value of TensorProto.DataType.
  int dlpack_code;         // This is a value of DLDataTypeCode, or -1 if DLPack has none.
  const char* numpy_code;  // This is the `descr` of a .npy file, less its byte order and the width of text.
  const char* nd4j_name;
  int64_t nd4j_flags;  // These bits mark the dtype in a shapeInfo.
};

#define NDG_ROW(enumerator, number, scalar, name, kind, bits, compute, ...) \
  DTypeInfo{DType::enumerator, #scalar, name, DTypeKind::kind, bits, DType::compute, __VA_ARGS__},
inline constexpr std::array kDTypeTable = {NDG_DTYPES(NDG_ROW)};
#undef NDG_ROW

#define NDG_ROW(enumerator, ...) DType::enumerator,
inline constexpr std::array kAllDTypes = {NDG_DTYPES(NDG_ROW)};
#undef NDG_ROW

// The dtypes' numbers have gaps, so this maps each number to its row.
inline constexpr auto kRowOfDType = [] {
  std::array<uint8_t, 256> rows{};
  for (size_t row = 0; row < kAllDTypes.size(); ++row) rows[static_cast<uint8_t>(kAllDTypes[row])] = row;
  return rows;
}();

constexpr const DTypeInfo& info_of(DType dtype) { return kDTypeTable[kRowOfDType[static_cast<uint8_t>(dtype)]]; }

// Finds the dtype that has a value in a column of the table, as in find_dtype(&DTypeInfo::onnx_code, 16). Pass a name
// as a std::string_view, so that its characters are compared and not its address.
template <typename Column, typename Wanted>
constexpr std::optional<DType> find_dtype(Column DTypeInfo::* column, const Wanted& wanted) {
  for (const DTypeInfo& info : kDTypeTable) {
    if constexpr (std::is_same_v<Wanted, std::string_view>) {
      if (wanted.empty()) break;
    }
    if (info.*column == wanted) return info.dtype;
  }
  return std::nullopt;
}

std::optional<DType> dtype_from_name(std::string_view name);
std::optional<DType> dtype_from_number(int64_t number);

constexpr bool is_floating(DType dtype) { return info_of(dtype).kind == DTypeKind::Floating; }
constexpr bool is_half(DType dtype) { return is_floating(dtype) && info_of(dtype).bits == 16; }
constexpr bool is_signed_integer(DType dtype) { return info_of(dtype).kind == DTypeKind::SignedInteger; }
constexpr bool is_unsigned_integer(DType dtype) { return info_of(dtype).kind == DTypeKind::UnsignedInteger; }
constexpr bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }
constexpr bool is_storage_only(DType dtype) {
  return info_of(dtype).bits > 0 && info_of(dtype).bits < (is_floating(dtype) ? 16 : 8);
}

// Returns the bytes that one element takes in a buffer.
constexpr int64_t size_of(DType dtype) {
  return dtype == DType::Utf8 ? static_cast<int64_t>(sizeof(std::string)) : (info_of(dtype).bits + 7) / 8;
}

// fmt calls this to print a DType.
constexpr std::string_view format_as(DType dtype) { return info_of(dtype).name; }

// Returns the type that values of `dtype` are widened to for arithmetic: int32, int64, uint64, float32 or float64.
constexpr DType compute_type(DType dtype) { return info_of(dtype).compute_type; }

// Returns the type of a result that needs a fraction: `dtype` itself if it is floating, and otherwise float32.
constexpr DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

// Returns the common type of two operands. Two integers always promote to an integer.
DType promote(DType a, DType b);

}  // namespace ndg::core
