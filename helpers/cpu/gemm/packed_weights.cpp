#include "helpers/cpu/gemm/packed_weights.h"

#include <algorithm>

#include "helpers/cpu/gemm/small_weights.h"
#include "libnd4j/array/file_table.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::cpu {

// A block is the rows of a panel that differ only along the last of the depth axes.
template <typename Visit>
void PackedWeights::for_each_block(const View& weights, const Visit& visit) const {
  constexpr int64_t kElementsPerThread = 1 << 16;
  const int last = weights.rank() - 2;
  const int64_t rows = weights.shape[last];
  parallel_for(groups_ * panels_, ceil_divide(kElementsPerThread, depth_ * width_), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t column = panel % panels_ * width_;
      for (int64_t block = 0; block < depth_ / rows; ++block) {
        int64_t offset = panel / panels_ * weights.strides[0] + column * weights.strides.back();
        for (int64_t axis = last - 1, rest = block; axis > 0; rest /= weights.shape[axis--])
          offset += rest % weights.shape[axis] * weights.strides[axis];
        visit(weights.as<float>() + offset, weights.strides[last], weights.strides.back(), rows,
              std::min(width_, columns_ - column), mutable_panel(0, panel) + block * rows * width_);
      }
    }
  });
}

// A table that is also an output problem is thus never in memory twice.
void PackedWeights::pack_rows_of(const FileTable& table) {
  parallel_for(panels_, 1, [&](int64_t begin, int64_t end) {
    std::vector<float> rows(width_ * depth_);
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t count = std::min(width_, columns_ - panel * width_);
      table.read(panel * width_, count, reinterpret_cast<std::byte*>(rows.data()));
      pack_panel(rows.data(), 1, depth_, depth_, count, mutable_panel(0, panel));
    }
  });
}

Shape PackedWeights::packed_shape(const Shape& shape) {
  return {shape.front(), ceil_divide(shape.back(), panel_width()), element_count(shape) / shape.front() / shape.back(),
          panel_width()};
}

PackedWeights::PackedWeights(const Shape& shape, float* memory)
    : groups_(shape.front()),
      columns_(shape.back()),
      depth_(element_count(shape) / groups_ / columns_),
      width_(panel_width()),
      panels_(ceil_divide(columns_, width_)),
      first_(memory) {}

PackedWeights::PackedWeights(const SmallWeights& small) : PackedWeights(small.shape(), nullptr) { small_ = &small; }

const float* PackedWeights::rows(int64_t group, int64_t number, int64_t first, int64_t count, float* room) const {
  return small_ != nullptr ? widen_panel(*small_, group * panels_ + number, first, count, room)
                           : panel(group, number) + first * width_;
}

const char* PackedWeights::stored_row(int64_t group, int64_t number, int64_t row) const {
  const void* first =
      small_ != nullptr ? static_cast<const void*>(small_->panel(group * panels_ + number)) : panel(group, number);
  return static_cast<const char*>(first) + row * row_bytes();
}

int64_t PackedWeights::row_bytes() const {
  return small_ != nullptr ? small_->row_bytes() : width_ * size_of(DType::Float32);
}

int64_t PackedWeights::room_for(int64_t rows) { return (rows + 2 * SmallWeights::kDepthMultiple) * panel_width(); }

void PackedWeights::pack(const View& weights) const { for_each_block(weights, pack_panel); }

PackedWeights::PackedWeights(const NDArray& weights) : PackedWeights(weights.shape(), nullptr) {
  first_ = reinterpret_cast<float*>(
      memory_.emplace(Device::cpu(), element_count(packed_shape(weights.shape())) * sizeof(float)).data());
  const std::shared_ptr<FileTable>& table = weights.buffer()->table();
  if (table && weights.shape() == Shape{1, table->row_bytes() / size_of(DType::Float32), table->rows()} &&
      weights.strides()[1] == 1 && weights.strides()[2] == depth_) {
    pack_rows_of(*table);
  } else {
    pack(ArrayAccess::read(weights));
  }
}

void PackedWeights::unpack(const View& weights) const {
  for_each_block(weights, [&](float* first, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns,
                              const float* panel) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        first[row * row_stride + column * column_stride] = panel[row * width_ + column];
    }
  });
}

std::vector<int64_t> depth_offsets(const Shape& shape, const Strides& strides) {
  std::vector<int64_t> offsets = {0};
  for (size_t axis = 1; axis + 1 < shape.size(); ++axis) {
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < shape[axis]; ++i) offsets.push_back(outer + i * strides[axis]);
    }
  }
  return offsets;
}

}  // namespace ndg::core::helpers::cpu
