// These calls make plain numbers, and casts that lose no value.
#include <cstring>

#include "bindings/c/boundary.h"
#include "graph/runtime/feeds.h"
#include "libnd4j/threads.h"

using namespace ndg::core;

namespace {

template <typename T>
Object<ndg_value> plain_number(DType dtype, const void* element) {
  T number{};
  std::memcpy(&number, non_null(element, "element"), sizeof number);
  NDArray array(dtype, {});
  *ArrayAccess::write(array).as<T>() = number;
  return {std::move(array), number};
}

}  // namespace

ndg_status ndg_number_create(ndg_dtype dtype, const void* element, ndg_value** number) {
  return produce(number, [&] {
    switch (const DType given = dtype_of(dtype)) {
      case DType::Int64: return plain_number<int64_t>(given, element);
      case DType::UInt64: return plain_number<uint64_t>(given, element);
      case DType::Float64: return plain_number<double>(given, element);
      default: fail(Status::InvalidArgument, "argument 'dtype': expected int64, uint64 or float64, got {}", given);
    }
  });
}

ndg_status ndg_array_convert_checked(const ndg_value* array, ndg_dtype dtype, ndg_value** converted) {
  const ndg_status status = status_of([&] {
    const ThreadLimit limit(0);
    check_cast(value_of(array), dtype_of(dtype));
  });
  return status == NDG_OK ? ndg_array_convert(array, dtype, nullptr, converted) : status;
}
