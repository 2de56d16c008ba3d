#pragma once

#include "libnd4j/array/ndarray.h"

namespace ndg::core::helpers::cpu {

// Holds the B matrices of GEMMs in the one layout that every kernel and shape uses: panels of two vectors' width, each
// of which is read from start to end.
class PackedWeights {
 public:
  // The weights are float32 [groups, depth..., columns], of any strides.
  explicit PackedWeights(const NDArray& weights);
  // This one lies in the caller's memory, which must have room for element_count(packed_shape(shape)).
  PackedWeights(const Shape& shape, float* memory);
  static Shape packed_shape(const Shape& shape);
  void pack(const View& weights) const;
  // Writes the weights back, into a view of the shape that they had.
  void unpack(const View& weights) const;

  int64_t groups() const { return groups_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  // Columns past the last are zeros.
  const float* panel(int64_t group, int64_t number) const { return mutable_panel(group, number); }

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
};

// The width depends on this CPU's instruction set.
int64_t panel_width();
// Copies [depth, columns] into a panel.
void pack_panel(const float* first, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                float* panel);

}  // namespace ndg::core::helpers::cpu
