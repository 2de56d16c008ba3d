// From a DType to the C++ type that stores it.
#pragma once

#include "libnd4j/array/dtype.h"
#include "libnd4j/error.h"
#include "loops/scalar_types.h"

namespace ndg::core {

// Returns visit(T{}) for one of the five compute types.
template <typename Visit>
auto with_compute_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::Int32: return visit(scalar::I32{});
    case DType::Int64: return visit(scalar::I64{});
    case DType::UInt64: return visit(scalar::U64{});
    case DType::Float32: return visit(scalar::F32{});
    case DType::Float64: return visit(scalar::F64{});
    default: fail(Status::Internal, "{} is not a compute type", dtype);
  }
}

template <typename Visit>
auto with_stored_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::Bool: return visit(scalar::Bool{});
    case DType::Int8: return visit(scalar::I8{});
    case DType::Int16: return visit(scalar::I16{});
    case DType::UInt8: return visit(scalar::U8{});
    case DType::UInt16: return visit(scalar::U16{});
    case DType::UInt32: return visit(scalar::U32{});
    case DType::Float16: return visit(scalar::F16{});
    case DType::BFloat16: return visit(scalar::BF16{});
    default: return with_compute_type(dtype, visit);
  }
}

}  // namespace ndg::core
