#include <algorithm>
#include <cstring>

#include "bindings/c/boundary.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/array/sharing.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/threads.h"

using namespace ndg::core;

static_assert(NDG_MAX_RANK == kMaxRank);

NDArray ndg::core::array_of_integers(const std::vector<int64_t>& numbers, const Shape& shape) {
  NDArray array(DType::Int64, shape);
  std::ranges::copy(numbers, ArrayAccess::write(array).as<int64_t>());
  return array;
}

NDArray ndg::core::array_of_bytes(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  const View contents{reinterpret_cast<std::byte*>(owner->data()), DType::UInt8, {std::ssize(*owner)}, {1}};
  return NDArray::borrow(contents, Device::cpu(), owner, true);
}

Shape ndg::core::list_of(const int64_t* sizes, int32_t rank) {
  require(rank >= 0 && rank <= kMaxRank, "rank: expected 0 to {}, got {}", kMaxRank, rank);
  const std::span list = span_of(sizes, rank, "shape");
  return {list.begin(), list.end()};
}

namespace {

void expect_numbers(DType dtype) { require(dtype != DType::Utf8, "expected a numeric or boolean array, got utf8"); }

}  // namespace

ndg_status ndg_array_create(ndg_dtype dtype, int32_t rank, const int64_t* shape, const void* elements,
                            ndg_value** array) {
  return produce(array, [&] {
    expect_numbers(dtype_of(dtype));
    NDArray result(dtype_of(dtype), list_of(shape, rank));
    if (result.count() > 0)
      std::memcpy(ArrayAccess::write(result).data, non_null(elements, "elements"), result.buffer()->bytes());
    return result;
  });
}

ndg_status ndg_array_zeros(ndg_dtype dtype, int32_t rank, const int64_t* shape, ndg_value** array) {
  return produce(array, [&] {
    constexpr int64_t kBytesPerThread = 256 << 10;
    const ThreadLimit limit(0);
    expect_numbers(dtype_of(dtype));
    NDArray result(dtype_of(dtype), list_of(shape, rank));
    const ArrayAccess zeros = ArrayAccess::write(result);
    parallel_for(result.count() * size_of(result.dtype()), kBytesPerThread,
                 [&](int64_t begin, int64_t end) { std::memset(zeros.data + begin, 0, end - begin); });
    return result;
  });
}

ndg_status ndg_array_create_text(int32_t rank, const int64_t* shape, const char* const* strings, const size_t* lengths,
                                 ndg_value** array) {
  return produce(array, [&] {
    NDArray result(DType::Utf8, list_of(shape, rank));
    const ArrayAccess elements = ArrayAccess::write(result);
    for (int64_t i = 0; i < result.count(); ++i) {
      const std::span text = span_of(non_null(strings, "strings")[i], non_null(lengths, "lengths")[i], "strings");
      elements.as<std::string>()[i].assign(text.begin(), text.end());
    }
    return result;
  });
}

ndg_status ndg_array_borrow(const ndg_array_info* info, void* first, void (*release)(void*), void* context,
                            ndg_value** array) {
  return status_of([&] {
    const std::shared_ptr<void> owner(context, release != nullptr ? release : [](void*) {});
    const ndg_array_info& layout = sized(info, "info");
    const View view{static_cast<std::byte*>(first), dtype_of(layout.dtype), list_of(layout.shape, layout.rank),
                    list_of(layout.strides, layout.rank)};
    const Device device = layout.cuda_card < 0 ? Device::cpu() : Device::cuda(layout.cuda_card);
    ndg_value*& result = *non_null(array, "array");
    result = new_value(
        NDArray::borrow(view, device, device.is_cuda() ? borrowed_on(device, owner) : owner, layout.read_only == 0));
  });
}

ndg_status ndg_array_describe(const ndg_value* array, ndg_array_info* info) {
  return status_of([&] {
    const Value& source = value_of(array);
    ndg_array_info& layout = sized(info, "info");
    layout.dtype = static_cast<ndg_dtype>(source.dtype());
    layout.cuda_card = source.home().index();
    layout.read_only = source.is_dense() && source.dense().is_writable() ? 0 : 1;
    layout.rank = static_cast<int32_t>(std::ranges::copy(source.shape(), layout.shape).out - layout.shape);
    std::ranges::copy(source.is_dense() ? source.dense().strides() : Strides{0, 0}, layout.strides);
  });
}

ndg_status ndg_array_convert(const ndg_value* array, ndg_dtype dtype, const char* device, ndg_value** converted) {
  return produce(converted, [&]() -> Value {
    const ThreadLimit limit(0);
    const Value& given = value_of(array);
    const DType wanted = dtype != 0 ? dtype_of(dtype) : given.dtype();
    const Device target = device != nullptr ? Device::parse(device) : given.home();
    if (target.is_cuda()) cuda_driver(target);
    if (given.is_sparse()) return copy_of(given, wanted, target);
    const NDArray& source = given.dense();
    if (wanted == source.dtype() && target == source.home()) return source;
    if (target == source.home()) return copy_of(source, wanted, target);
    // A view is packed first, so that only its own elements are transferred.
    const bool is_whole = std::cmp_equal(source.count() * size_of(source.dtype()), source.buffer()->bytes());
    const NDArray packed = is_whole ? source : copy_of(source, source.dtype(), source.home());
    return copy_of(source.home().is_cuda() && target.is_cuda() ? copy_of(packed, wanted, Device::cpu()) : packed,
                   wanted, target);
  });
}

ndg_status ndg_array_read(const ndg_value* array, void* elements, size_t bytes) {
  return status_of([&] {
    const ThreadLimit limit(0);
    const NDArray& source = array_of(array);
    expect_numbers(source.dtype());
    const int64_t needed = source.count() * size_of(source.dtype());
    require(std::cmp_equal(bytes, needed), "bytes: expected {} for {}, got {}", needed, type_of(source), bytes);
    const ArrayAccess dense = ArrayAccess::read(in_c_order(source));
    if (bytes > 0) std::memcpy(non_null(elements, "elements"), dense.data, bytes);
  });
}

ndg_status ndg_array_text(const ndg_value* array, int64_t index, const char** string, size_t* length) {
  return status_of([&] {
    const ArrayAccess source = ArrayAccess::read(array_of(array));
    require(source.dtype == DType::Utf8, "expected a utf8 array, got {}", source.dtype);
    require(index >= 0 && index < source.count(), "index: expected 0 to {}, got {}", source.count() - 1, index);
    const std::string* element = source.as<std::string>();
    for (int axis = source.rank() - 1; axis >= 0; --axis) {
      element += index % source.shape[axis] * source.strides[axis];
      index /= source.shape[axis];
    }
    *non_null(length, "length") = element->size();
    *non_null(string, "string") = element->c_str();
  });
}

ndg_status ndg_array_share(const ndg_value* array, void** first) {
  return status_of([&] { *non_null(first, "first") = array_of(array).share(array_of(array).home()).data; });
}

ndg_status ndg_value_retain(const ndg_value* value, ndg_value** another) {
  return produce(another, [&] { return object_of(value, "value").value; });
}

void ndg_value_release(ndg_value* value) { release_handle(value); }
