#pragma once

#include <vector>

#include "helpers/cpu/integer/dot_kernels.h"
#include "libnd4j/array/ndarray.h"

namespace ndg::core::helpers::cpu {

// Holds the B matrices of integer GEMMs in the panels that the dot kernels read. The codes there are signed, so those
// of uint8 are 128 less than they were.
class PackedCodes {
 public:
  // The weights are bytes [groups, depth..., columns], of any strides.
  explicit PackedCodes(const View& weights);
  explicit PackedCodes(const NDArray& weights) : PackedCodes(ArrayAccess::read(weights)) {}
  // Writes the weights back, into a view of the shape that they had.
  void unpack(const View& weights) const;

  const DotKernels& kernels() const { return kernels_; }
  int64_t groups() const { return groups_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t quads() const { return quads_; }
  int64_t panel_bytes() const { return 4 * quads_ * kernels_.width; }

  // The panels are numbered through all the groups.
  int64_t panels_in_group() const { return panels_; }
  const int8_t* panel(int64_t number) const { return mutable_panel(number); }
  const int32_t* column_sums(int64_t panel) const { return &sums_[panel * kernels_.width]; }
  const Spill* spill(int64_t panel) const { return spills_.empty() ? nullptr : &spills_[panel]; }

 private:
  int8_t* mutable_panel(int64_t number) const {
    return reinterpret_cast<int8_t*>(memory_.data()) + number * panel_bytes();
  }

  const DotKernels& kernels_ = dot_kernels();
  int64_t groups_;
  int64_t columns_;
  int64_t depth_;
  int64_t quads_;
  int64_t panels_;
  Memory memory_;
  std::vector<int32_t> sums_;
  std::vector<Spill> spills_;
};

}  // namespace ndg::core::helpers::cpu
