#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "libnd4j/array/dtype.h"
#include "libnd4j/array/shape.h"
#include "libnd4j/memory/memory.h"

namespace ndg::core {

// A View is what a kernel sees of an array: the address of its first element on the kernel's device, and its layout.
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

  View slice(int64_t axis, int64_t start, int64_t size) const;
  // Selects `index` along `axis`, and drops that axis.
  View select(int64_t axis, int64_t index) const;
  View permute(const Axes& order) const;
  View broadcast_to(const Shape& target) const;
  // The strides must allow the new shape without a copy, as C-contiguous ones always do.
  View reshape(const Shape& target) const;
};

// While an arena is in use, this thread's Scratch arrays come from it. The arena grows to what they needed, so that
// work that repeats allocates only the first time.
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
  // Call these two only when all the arena's arrays are gone.
  void reset() { used_ = 0; }
  void grow();

 private:
  friend class Scratch;
  // Returns null if the arena has no room yet.
  std::byte* take(Device device, size_t bytes);

  Device device_;
  Memory memory_;
  size_t size_ = 0;
  size_t used_ = 0;
  size_t wanted_ = 0;
};

// A Scratch is a kernel's temporary array: a dense, uninitialised view that owns its memory.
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
