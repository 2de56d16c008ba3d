#include "libnd4j/array/ndarray.h"

#include "libnd4j/array/overlap.h"
#include "libnd4j/error.h"

namespace ndg::core {
namespace {

std::shared_ptr<DataBuffer> make_buffer(DType dtype, const Shape& shape) {
  const int64_t count = element_count(shape);
  if (dtype == DType::Utf8) return std::make_shared<DataBuffer>(std::vector<std::string>(count));
  return std::make_shared<DataBuffer>(count * size_of(dtype));
}

}  // namespace

NDArray::NDArray(std::shared_ptr<DataBuffer> buffer, int64_t offset, ShapeInfo info, Device home)
    : buffer_(std::move(buffer)),
      offset_(offset),
      info_(std::move(info)),
      home_(info_.dtype() == DType::Utf8 ? Device::cpu() : home) {}

NDArray::NDArray(DType dtype, const Shape& shape, Device home)
    : NDArray(dtype, shape, home, all_axes(std::ssize(shape))) {}

NDArray::NDArray(DType dtype, const Shape& shape, Device home, const Axes& order)
    : NDArray(make_buffer(dtype, shape), 0, ShapeInfo(dtype, shape, dense_strides(shape, order)), home) {}

NDArray NDArray::borrow(const View& view, Device device, std::shared_ptr<void> owner, bool writable) {
  ShapeInfo info(view.dtype, view.shape, view.strides);
  require(view.dtype != DType::Utf8, "text cannot be shared, only copied");
  if (view.count() == 0) return {view.dtype, view.shape, device};
  const int64_t element_size = size_of(view.dtype);
  require(view.data != nullptr, "the data of an array of shape {} is null", view.shape);
  require(reinterpret_cast<uintptr_t>(view.data) % element_size == 0, "{} data must be aligned to {} bytes", view.dtype,
          element_size);
  const Extent extent = extent_of(view.shape, view.strides);
  auto buffer =
      std::make_shared<DataBuffer>(view.data + extent.begin * element_size, (extent.end - extent.begin) * element_size,
                                   device, std::move(owner), writable);
  return {std::move(buffer), -extent.begin, std::move(info), device};
}

uintptr_t NDArray::address() const {
  return reinterpret_cast<uintptr_t>(buffer_->shared_memory()) + offset_ * size_of(dtype());
}

// Two buffers hold the same bytes only if both are shared, as when one NumPy array is borrowed twice.
bool NDArray::is_in_same_space(const NDArray& other) const {
  return buffer_ == other.buffer_ || (buffer_->shared_memory() != nullptr && other.buffer_->shared_memory() != nullptr);
}

bool NDArray::may_overlap(const NDArray& other) const {
  return is_in_same_space(other) &&
         intersect(byte_extent(address(), dtype(), shape(), strides()),
                   byte_extent(other.address(), other.dtype(), other.shape(), other.strides()));
}

bool NDArray::has_same_elements(const NDArray& other) const {
  return is_in_same_space(other) && address() == other.address() && dtype() == other.dtype() &&
         shape() == other.shape() && strides() == other.strides();
}

NDArray NDArray::view(const Shape& shape, const Strides& strides, int64_t shift) const {
  ShapeInfo info(dtype(), shape, strides);
  if (element_count(shape) == 0) return {buffer_, 0, std::move(info), home_};
  const int64_t offset = checked_add(offset_, shift);
  const Extent extent = extent_of(shape, strides);
  const int64_t available = static_cast<int64_t>(buffer_->bytes()) / size_of(dtype());
  require(checked_add(offset, extent.begin) >= 0 && checked_add(offset, extent.end) <= available,
          "the shape {} with the strides {} reaches outside the {} elements of its buffer", shape, strides, available);
  return {buffer_, offset, std::move(info), home_};
}

NDArray NDArray::permute(const Axes& order) const { return view(permuted(shape(), order), permuted(strides(), order)); }

NDArray NDArray::broadcast_to(const Shape& target) const {
  return view(target, broadcast_strides(shape(), strides(), target));
}

NDArray NDArray::operator[](int64_t index) const {
  const Shape sizes = shape();
  const Strides steps = strides();
  return view({sizes.begin() + 1, sizes.end()}, {steps.begin() + 1, steps.end()}, index * steps.front());
}

NDArray NDArray::with_home(Device home) const { return {buffer_, offset_, info_, home}; }

View NDArray::view_at(std::byte* buffer_start) const {
  return {buffer_start + offset_ * size_of(dtype()), dtype(), shape(), strides()};
}

View NDArray::share(Device device) const {
  require(dtype() != DType::Utf8, "text cannot be shared, only copied");
  return view_at(buffer_->share(device));
}

ArrayAccess ArrayAccess::read(const NDArray& array, Device device) { return {array, device, Access::Read}; }

ArrayAccess ArrayAccess::write(const NDArray& array, Device device) {
  const bool covers_buffer =
      std::cmp_equal(array.count() * size_of(array.dtype()), array.buffer()->bytes()) && array.is_dense();
  return {array, device, covers_buffer ? Access::Overwrite : Access::Write};
}

// Text is only ever on the host. An op that has text among its operands is routed there before it gets this far.
ArrayAccess::ArrayAccess(const NDArray& array, Device device, Access access)
    : access_(array.buffer(), array.dtype() == DType::Utf8 ? Device::cpu() : device, access, array.home()) {
  static_cast<View&>(*this) = array.view_at(access_.data());
}

}  // namespace ndg::core
