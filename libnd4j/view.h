#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "libnd4j/dtype.h"
#include "libnd4j/memory.h"
#include "libnd4j/shape.h"

namespace ndg::core {

// What a kernel sees of an array: the address of its first element on the kernel's device, and its layout.
struct View {
  std::byte* data = nullptr;
  DType dtype = DType::Float32;
  Shape shape;
  Strides strides;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return element_count(shape); }
  bool is_c_contiguous() const { return core::is_c_contiguous(shape, strides); }
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }

  // The `size` elements along `axis` from `start`.
  View slice(int64_t axis, int64_t start, int64_t size) const;
  // Element `index` along `axis`, which is dropped.
  View select(int64_t axis, int64_t index) const;
  View permute(const Axes& order) const;
  View broadcast_to(const Shape& target) const;
  // The layout must allow it, as a C-contiguous one always does.
  View reshape(const Shape& target) const;
};

// A kernel's temporary array: a dense, uninitialised view that owns its memory.
class Scratch : public View {
 public:
  Scratch(Device device, DType element_type, const Shape& sizes);
  // `order` lists the axes from slowest to fastest.
  Scratch(Device device, DType element_type, const Shape& sizes, const Axes& order);

 private:
  Memory memory_;
  std::vector<std::string> strings_;
};

}  // namespace ndg::core
