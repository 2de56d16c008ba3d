// Weights of 4, 8 or 16 bits beside float32 activations. They stay that small in memory, and are widened as they are
// used.
#pragma once

#include "helpers/cpu/gemm/packed_weights.h"
#include "helpers/cpu/gemm/sgemm.h"

namespace ndg::core::helpers::cpu {

// The panels have PackedWeights' width. Halves lie as floats do there. Integer codes are unsigned, and lie in words as
// the dot kernels read them.
class SmallWeights {
 public:
  enum class Format : uint8_t { Nibbles, Bytes, Float16, BFloat16 };
  static constexpr int64_t kDepthMultiple = 8;

  // Says how to read the stored array of weights [groups, depth..., columns].
  struct Meaning {
    // If this is not 0, each byte holds several codes of so many bits along `packed_axis`, the lowest first.
    int64_t bits = 0;
    int64_t packed_axis = 0;
    // Integer codes have scales, and may have zero points of their own dtype. Both are [groups, blocks, columns].
    std::shared_ptr<const PackedWeights> scales{};
    std::optional<NDArray> zero_points{};
    int64_t block_size = 0;    // It is a multiple of kDepthMultiple, or 0 for one block.
    bool allows_int8 = false;  // The activations may be rounded to int8, with a scale for each block.
  };

  static bool can_hold(DType dtype) { return is_half(dtype) || (is_integer(dtype) && info_of(dtype).bits <= 8); }

  SmallWeights(const NDArray& stored, const Meaning& meaning);
  // Writes the stored array back, into a view of the shape that it had.
  void unpack(const View& stored) const;

  const Shape& shape() const { return shape_; }
  Format format() const { return format_; }
  bool allows_int8() const { return allows_int8_; }
  int64_t blocks() const { return blocks_; }
  int64_t block_size() const { return block_size_; }
  int64_t padded_depth() const { return blocks_ * block_size_; }

  // The panels are numbered through all the groups. Halves have no scales or zero points.
  const uint8_t* panel(int64_t number) const { return mutable_panel(number); }
  int64_t row_bytes() const { return width_ * bits() / 8; }
  const float* scales(int64_t panel) const { return scales_ ? scales_->panel(0, panel) : nullptr; }
  const uint8_t* zero_points(int64_t panel) const {
    return scales_ ? &zero_points_[panel * blocks_ * width_] : nullptr;
  }

 private:
  int64_t bits() const { return format_ == Format::Nibbles ? 4 : format_ == Format::Bytes ? 8 : 16; }
  uint8_t* mutable_panel(int64_t number) const {
    return reinterpret_cast<uint8_t*>(memory_.data()) + number * padded_depth() * row_bytes();
  }
  template <typename Visit>
  void for_each_code(const View& stored, const Visit& visit) const;
  void copy_zero_points(const std::optional<NDArray>& given);

  int64_t code_bits_;  // A code has this many bits.
  int64_t codes_in_element_;
  int64_t packed_axis_;
  uint32_t sign_bit_;  // Flipping it makes a code unsigned.
  Format format_;
  Shape shape_;
  int64_t width_ = panel_width();
  int64_t panels_;
  int64_t block_size_;
  int64_t blocks_;
  bool allows_int8_;
  Memory memory_;
  std::shared_ptr<const PackedWeights> scales_;
  std::vector<uint8_t> zero_points_;
};

// Widens some rows of a panel into room for them and 2 kDepthMultiple more, and returns where the first is.
const float* widen_panel(const SmallWeights& weights, int64_t panel, int64_t first_row, int64_t rows, float* room);

// Returns false, and does nothing, unless a kernel that reads the small weights directly is the faster: that for a few
// rows, or that on integers.
bool multiply_small_weights(const Sgemm& problem);

}  // namespace ndg::core::helpers::cpu
