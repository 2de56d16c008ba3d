// These functions dispatch from a DType to the C++ type that stores it.
#pragma once

#include "libnd4j/array/dtype.h"
#include "libnd4j/error.h"
#include "loops/scalar_types.h"

namespace ndg::core {

// A row of the dtype table does not compile until loops/scalar_types.h has a type that agrees with it.
#define NDG_ROW(enumerator, number, Stored, ...)                        \
  static_assert(sizeof(scalar::Stored) == size_of(DType::enumerator) && \
                sizeof(scalar::widen(scalar::Stored{})) == size_of(compute_type(DType::enumerator)));
NDG_NUMERIC_DTYPES(NDG_ROW)
#undef NDG_ROW

// Returns visit(T{}), where T is one of the five compute types.
template <typename Visit>
auto with_compute_type(DType dtype, const Visit& visit) {
  if (dtype == DType::Float32) return visit(scalar::F32{});
  if (dtype == DType::Float64) return visit(scalar::F64{});
  if (dtype == DType::Int32) return visit(scalar::I32{});
  if (dtype == DType::Int64) return visit(scalar::I64{});
  if (dtype == DType::UInt64) return visit(scalar::U64{});
  fail(Status::Internal, "{} is not a compute type", dtype);
}

// Returns visit(T{}), where T is the type that stores the elements of any dtype but text.
template <typename Visit>
auto with_stored_type(DType dtype, const Visit& visit) {
  switch (dtype) {
#define NDG_ROW(enumerator, number, Stored, ...) \
  case DType::enumerator: return visit(scalar::Stored{});
    NDG_NUMERIC_DTYPES(NDG_ROW)
#undef NDG_ROW
    case DType::Utf8: break;
  }
  fail(Status::Internal, "{} is not a numeric type", dtype);
}

}  // namespace ndg::core
