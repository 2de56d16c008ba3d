#pragma once

#include <memory>
#include <vector>

#include "libnd4j/array/data_buffer.h"
#include "libnd4j/array/shape_info.h"
#include "libnd4j/array/view.h"

namespace ndg::core {

// A shared buffer, an offset into it and a shapeInfo. Copying an NDArray makes a view of the same elements.
class NDArray {
 public:
  // A fresh, dense array with no contents yet. `order` lists the axes from slowest to fastest.
  NDArray(DType dtype, const Shape& shape, Device home = Device::cpu());
  NDArray(DType dtype, const Shape& shape, Device home, const Axes& order);

  // An array over another library's memory, which `owner` keeps alive.
  static NDArray borrow(const View& view, Device device, std::shared_ptr<void> owner, bool writable);

  DType dtype() const { return info_.dtype(); }
  int rank() const { return info_.rank(); }
  Shape shape() const { return info_.shape(); }
  Strides strides() const { return info_.strides(); }
  int64_t count() const { return element_count(shape()); }
  const ShapeInfo& shape_info() const { return info_; }
  const std::shared_ptr<DataBuffer>& buffer() const { return buffer_; }
  int64_t offset() const { return offset_; }  // Of the first element in the buffer, in elements.
  // Where ops on this array run unless they are told otherwise.
  Device home() const { return home_; }

  bool is_dense() const { return core::is_dense(shape(), strides()); }
  bool is_writable() const { return buffer_->writable() && !may_overlap_itself(shape(), strides()); }
  // False only if the two cannot have an element in common.
  bool may_overlap(const NDArray& other) const;
  // Whether each index leads to the same element in both.
  bool has_same_elements(const NDArray& other) const;

  // Other elements of the same buffer, starting `shift` elements from this array's first. Fails outside the buffer.
  NDArray view(const Shape& shape, const Strides& strides, int64_t shift = 0) const;
  NDArray permute(const Axes& order) const;
  // By NumPy's rule. The shapes must be compatible.
  NDArray broadcast_to(const Shape& target) const;
  // Element `index` along the first axis, which is dropped.
  NDArray operator[](int64_t index) const;
  // The same elements with another home. Text stays on the CPU.
  NDArray with_home(Device home) const;

  // See DataBuffer::share.
  View share(Device device) const;

 private:
  friend class ArrayAccess;

  NDArray(std::shared_ptr<DataBuffer> buffer, int64_t offset, ShapeInfo info, Device home);
  View view_at(std::byte* buffer_start) const;
  // Where the first element is, in a space in which the addresses of two arrays can be compared.
  uintptr_t address() const;
  bool is_in_same_space(const NDArray& other) const;

  std::shared_ptr<DataBuffer> buffer_;
  int64_t offset_;
  ShapeInfo info_;
  Device home_;
};

// A view of an array on one device, which is valid while the guard lives.
class ArrayAccess : public View {
 public:
  static ArrayAccess read(const NDArray& array, Device device = Device::cpu());
  // For a holder that writes every element of the array.
  static ArrayAccess write(const NDArray& array, Device device = Device::cpu());

 private:
  ArrayAccess(const NDArray& array, Device device, Access access);

  BufferAccess access_;
};

}  // namespace ndg::core
