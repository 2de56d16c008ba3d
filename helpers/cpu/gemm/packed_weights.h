#pragma once

#include "libnd4j/array/ndarray.h"

namespace ndg::core::helpers::cpu {

class SmallWeights;

// Holds the B matrices of GEMMs in the one layout that every kernel and shape uses: panels of two vectors' width, each
// of which is read from start to end.
class PackedWeights {
 public:
  // The weights are float32 [groups, depth..., columns], of any strides.
  explicit PackedWeights(const NDArray& weights);
  // This one lies in the caller's memory, which must have room for element_count(packed_shape(shape)).
  PackedWeights(const Shape& shape, float* memory);
  // This one stands for small weights, which must outlive it, and has no panels of its own.
  explicit PackedWeights(const SmallWeights& small);
  static Shape packed_shape(const Shape& shape);
  void pack(const View& weights) const;
  // Writes the weights back, into a view of the shape that they had.
  void unpack(const View& weights) const;

  int64_t groups() const { return groups_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  // Columns past the last are zeros.
  const float* panel(int64_t group, int64_t number) const { return mutable_panel(group, number); }

  // Returns null unless the weights are small.
  const SmallWeights* small() const { return small_; }
  // Returns some rows of a panel. Small weights are widened into `room`, which has room_for(count) elements.
  const float* rows(int64_t group, int64_t number, int64_t first, int64_t count, float* room) const;
  static int64_t room_for(int64_t rows);
  // These say where a row of a panel is stored, for a kernel to prefetch it.
  const char* stored_row(int64_t group, int64_t number, int64_t row) const;
  int64_t row_bytes() const;

 private:
  float* mutable_panel(int64_t group, int64_t number) const {
    return first_ + (group * panels_ + number) * depth_ * width_;
  }
  void pack_rows_of(const FileTable& table);
  template <typename Visit>
  void for_each_block(const View& weights, const Visit& visit) const;

  int64_t groups_;
  int64_t columns_;
  int64_t depth_;
  int64_t width_;
  int64_t panels_;
  std::optional<Memory> memory_;
  float* first_;
  const SmallWeights* small_ = nullptr;
};

// Returns the offset of each element along the depth of weights [groups, depth..., columns].
std::vector<int64_t> depth_offsets(const Shape& shape, const Strides& strides);

// The width depends on this CPU's instruction set.
int64_t panel_width();
// Copies [depth, columns] into a panel.
void pack_panel(const float* first, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                float* panel);

}  // namespace ndg::core::helpers::cpu
