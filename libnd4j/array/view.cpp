#include "libnd4j/array/view.h"

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

thread_local ScratchArena* current_arena = nullptr;

}  // namespace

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

ScratchArena::Use::Use(ScratchArena& arena) : outer_(std::exchange(current_arena, &arena)) {}
ScratchArena::Use::~Use() { current_arena = outer_; }

void ScratchArena::grow() {
  if (!is_outgrown()) return;
  memory_ = {};
  size_ = 0;
  memory_ = Memory(device_, wanted_);
  size_ = wanted_;
}

// The arena's size is limited, since a kernel that makes arrays in a loop would use ever more.
std::byte* ScratchArena::take(Device device, size_t bytes) {
  constexpr size_t kAlignment = 256;
  constexpr size_t kMax = size_t{256} << 20;
  if (device != device_ || bytes > kMax - used_) return nullptr;
  const size_t start = std::exchange(used_, used_ + (bytes + kAlignment - 1) / kAlignment * kAlignment);
  wanted_ = std::max(wanted_, used_);
  return used_ <= size_ && size_ > 0 ? memory_.data() + start : nullptr;
}

Scratch::Scratch(Device device, DType element_type, const Shape& sizes)
    : Scratch(device, element_type, sizes, all_axes(std::ssize(sizes))) {}

Scratch::Scratch(Device device, DType element_type, const Shape& sizes, const Axes& order)
    : View{nullptr, element_type, sizes, dense_strides(sizes, order)} {
  if (dtype == DType::Utf8) {
    strings_.resize(count());
    data = reinterpret_cast<std::byte*>(strings_.data());
  } else {
    const size_t bytes = count() * size_of(dtype);
    if (current_arena != nullptr) data = current_arena->take(device, bytes);
    if (data != nullptr) return;
    memory_ = Memory(device, bytes);
    data = memory_.data();
  }
}

}  // namespace ndg::core
