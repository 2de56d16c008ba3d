#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "libnd4j/array/dtype.h"
#include "libnd4j/array/shape.h"
#include "libnd4j/memory/memory.h"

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

// Memory from which this thread's Scratch arrays come while it is in use. It grows to what they needed, so that work
// that repeats allocates only the first time.
class ScratchArena {
 public:
  explicit ScratchArena(Device device) : device_(device) {}

  class Use {
   public:
    explicit Use(ScratchArena& arena);
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    ScratchArena* outer_;
  };

  bool is_outgrown() const { return wanted_ > size_; }
  // Both need all its arrays to be gone.
  void reset() { used_ = 0; }
  void grow();

 private:
  friend class Scratch;
  // Null if there is no room yet.
  std::byte* take(Device device, size_t bytes);

  Device device_;
  Memory memory_;
  size_t size_ = 0;
  size_t used_ = 0;
  size_t wanted_ = 0;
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
