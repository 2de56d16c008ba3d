#include "graph/training/packing.h"

#include <algorithm>

#include "graph/eager/dispatch.h"

namespace ndg::core {
namespace {

NDArray part_of(const NDArray& vector, int64_t start, const NDArray& like) {
  return vector.view(like.shape(), c_strides(like.shape()), start);
}

}  // namespace

DType packed_dtype(const Values& arrays) {
  const auto is_wide = [](const Value& array) { return array.dense().dtype() == DType::Float64; };
  return std::ranges::any_of(arrays, is_wide) ? DType::Float64 : DType::Float32;
}

int64_t packed_size(const Values& arrays) {
  int64_t size = 0;
  for (const Value& array : arrays) size += array.dense().count();
  return size;
}

NDArray pack(const Values& arrays, std::span<const double> factors, DType dtype) {
  NDArray vector(dtype, {packed_size(arrays)});
  int64_t start = 0;
  for (const Value& value : arrays) {
    const NDArray& array = value.dense();
    assign(array, part_of(vector, start, array), Device::cpu());
    start += array.count();
  }
  const auto scale = [&](auto* element) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const auto factor = static_cast<std::remove_pointer_t<decltype(element)>>(factors[i]);
      for (const auto* end = element + arrays[i].dense().count(); element != end; ++element) *element *= factor;
    }
  };
  {
    const ArrayAccess elements = ArrayAccess::write(vector);
    dtype == DType::Float64 ? scale(elements.as<double>()) : scale(elements.as<float>());
  }
  return vector;
}

Values unpack(const NDArray& vector, const Values& like, Device device) {
  const NDArray ordered = in_c_order(vector);
  Values arrays;
  int64_t start = 0;
  for (const Value& each : like) {
    arrays.emplace_back(copy_of(part_of(ordered, start, each.dense()), each.dense().dtype(), device));
    start += each.dense().count();
  }
  return arrays;
}

}  // namespace ndg::core
