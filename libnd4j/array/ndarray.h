#pragma once

#include <memory>
#include <vector>

#include "libnd4j/array/data_buffer.h"
#include "libnd4j/array/shape_info.h"
#include "libnd4j/array/view.h"

namespace ndg::core {

// An NDArray is a shared buffer, an offset into that buffer and a shapeInfo. A copy is a view of the same elements.
class NDArray {
 public:
  // Makes a dense array that has no contents yet. `order` lists the axes from slowest to fastest.
  NDArray(DType dtype, const Shape& shape, Device home = Device::cpu());
  NDArray(DType dtype, const Shape& shape, Device home, const Axes& order);

  // Wraps another library's memory, which `owner` keeps alive.
  static NDArray borrow(const View& view, Device device, std::shared_ptr<void> owner, bool writable);

  DType dtype() const { return info_.dtype(); }
  int rank() const { return info_.rank(); }
  Shape shape() const { return info_.shape(); }
  Strides strides() const { return info_.strides(); }
  int64_t count() const { return element_count(shape()); }
  const ShapeInfo& shape_info() const { return info_; }
  const std::shared_ptr<DataBuffer>& buffer() const { return buffer_; }
  int64_t offset() const { return offset_; }  // The offset counts elements, not bytes.
  // Ops on this array run on its home device unless they are told otherwise.
  Device home() const { return home_; }

  bool is_dense() const { return core::is_dense(shape(), strides()); }
  bool is_writable() const { return buffer_->writable() && !may_overlap_itself(shape(), strides()); }
  // Returns false only if the two arrays cannot have an element in common.
  bool may_overlap(const NDArray& other) const;
  // Returns whether each index leads to the same element in both arrays.
  bool has_same_elements(const NDArray& other) const;

  // Views other elements of the same buffer, from `shift` elements after this array's first. Fails if the view reaches
  // outside the buffer.
  NDArray view(const Shape& shape, const Strides& strides, int64_t shift = 0) const;
  NDArray permute(const Axes& order) const;
  // Broadcasts by NumPy's rule. The shapes must be compatible.
  NDArray broadcast_to(const Shape& target) const;
  // Selects `index` along the first axis, and drops that axis.
  NDArray operator[](int64_t index) const;
  // Views the same elements with another home. Text stays on the CPU.
  NDArray with_home(Device home) const;

  // See DataBuffer::share.
  View share(Device device) const;

 private:
  friend class ArrayAccess;

  NDArray(std::shared_ptr<DataBuffer> buffer, int64_t offset, ShapeInfo info, Device home);
  View view_at(std::byte* buffer_start) const;
  // Returns the first element's address, which is comparable with another array's if they are in the same space.
  uintptr_t address() const;
  bool is_in_same_space(const NDArray& other) const;

  std::shared_ptr<DataBuffer> buffer_;
  int64_t offset_;
  ShapeInfo info_;
  Device home_;
};

// An ArrayAccess is a view of an array on one device, and pins the array's buffer there while it lives.
class ArrayAccess : public View {
 public:
  static ArrayAccess read(const NDArray& array, Device device = Device::cpu());
  // The caller must write every element of the array, since the old contents may not be fetched.
  static ArrayAccess write(const NDArray& array, Device device = Device::cpu());

 private:
  ArrayAccess(const NDArray& array, Device device, Access access);

  BufferAccess access_;
};

}  // namespace ndg::core
