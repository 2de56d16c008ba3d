#include "libnd4j/view.h"

#include "libnd4j/error.h"

namespace ndg::core {

View View::slice(int64_t axis, int64_t start, int64_t size) const {
  View result = *this;
  result.shape[axis] = size;
  if (result.count() > 0) result.data += start * strides[axis] * size_of(dtype);
  return result;
}

View View::select(int64_t axis, int64_t index) const {
  View result = slice(axis, index, 1);
  result.shape.erase(result.shape.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

View View::permute(const Axes& order) const { return {data, dtype, permuted(shape, order), permuted(strides, order)}; }

View View::broadcast_to(const Shape& target) const {
  return {data, dtype, target, broadcast_strides(shape, strides, target)};
}

View View::reshape(const Shape& target) const {
  const std::optional<Strides> target_strides = reshaped_strides(shape, strides, target);
  if (!target_strides) fail(Status::Internal, "the strides {} allow no view of {} as {}", strides, shape, target);
  return {data, dtype, target, *target_strides};
}

Scratch::Scratch(Device device, DType element_type, const Shape& sizes)
    : Scratch(device, element_type, sizes, all_axes(std::ssize(sizes))) {}

Scratch::Scratch(Device device, DType element_type, const Shape& sizes, const Axes& order)
    : View{nullptr, element_type, sizes, dense_strides(sizes, order)} {
  if (dtype == DType::Utf8) {
    strings_.resize(count());
    data = reinterpret_cast<std::byte*>(strings_.data());
  } else {
    memory_ = Memory(device, count() * size_of(dtype));
    data = memory_.data();
  }
}

}  // namespace ndg::core
