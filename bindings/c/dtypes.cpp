// Shows the engine's table of dtypes through the C interface, so that no binding needs a table of its own.
#include <algorithm>
#include <array>

#include "bindings/c/boundary.h"

using namespace ndg::core;

namespace {

constexpr ndg_dtype number_of(DType dtype) { return static_cast<ndg_dtype>(dtype); }

constexpr auto kPublicDTypes = std::to_array<ndg_dtype>({NDG_BOOL,
                                                         NDG_INT8,
                                                         NDG_INT16,
                                                         NDG_INT32,
                                                         NDG_INT64,
                                                         NDG_UINT8,
                                                         NDG_UINT16,
                                                         NDG_UINT32,
                                                         NDG_UINT64,
                                                         NDG_FLOAT16,
                                                         NDG_BFLOAT16,
                                                         NDG_FLOAT32,
                                                         NDG_FLOAT64,
                                                         NDG_FLOAT8_E4M3FN,
                                                         NDG_FLOAT8_E4M3FNUZ,
                                                         NDG_FLOAT8_E5M2,
                                                         NDG_FLOAT8_E5M2FNUZ,
                                                         NDG_FLOAT8_E8M0FNU,
                                                         NDG_FLOAT6_E2M3FN,
                                                         NDG_FLOAT6_E3M2FN,
                                                         NDG_FLOAT4_E2M1FN,
                                                         NDG_INT4,
                                                         NDG_UINT4,
                                                         NDG_INT2,
                                                         NDG_UINT2,
                                                         NDG_UTF8});
static_assert(std::ranges::equal(kAllDTypes, kPublicDTypes, {}, number_of),
              "each dtype needs a constant in ndgraph.h, listed here in the order of the table");

ndg_dtype_kind public_kind(DTypeKind kind) {
  switch (kind) {
    case DTypeKind::Bool: return NDG_KIND_BOOL;
    case DTypeKind::SignedInteger: return NDG_KIND_SIGNED_INTEGER;
    case DTypeKind::UnsignedInteger: return NDG_KIND_UNSIGNED_INTEGER;
    case DTypeKind::Floating: return NDG_KIND_FLOATING;
    case DTypeKind::Text: break;
  }
  return NDG_KIND_TEXT;
}

}  // namespace

DType ndg::core::dtype_of(ndg_dtype number) {
  const std::optional<DType> dtype = dtype_from_number(number);
  if (!dtype) fail(Status::InvalidArgument, "{} is not the number of a dtype", number);
  return *dtype;
}

const char* ndg_dtype_name(ndg_dtype dtype) {
  const std::optional<DType> known = dtype_from_number(dtype);
  return known ? info_of(*known).name : nullptr;
}

ndg_dtype ndg_dtype_at(size_t index) { return index < kAllDTypes.size() ? number_of(kAllDTypes[index]) : 0; }

ndg_status ndg_dtype_describe(ndg_dtype dtype, ndg_dtype_info* info) {
  return status_of([&] {
    const DTypeInfo& row = info_of(dtype_of(dtype));
    ndg_dtype_info& result = sized(info, "info");
    result.name = row.name;
    result.dtype = dtype;
    result.kind = public_kind(row.kind);
    result.bits = (row.bits + 7) / 8 * 8;
    result.dlpack_code = row.dlpack_code;
  });
}
