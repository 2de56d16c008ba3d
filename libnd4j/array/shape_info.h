#pragma once

#include <span>

#include "libnd4j/array/dtype.h"
#include "libnd4j/array/shape.h"

namespace ndg::core {

// A ShapeInfo holds an array's dtype, sizes and strides as one record in ND4J's layout. For rank r, that is the 2r + 4
// words [r, sizes..., strides..., flags, element-wise stride, order].
class ShapeInfo {
 public:
  ShapeInfo(DType dtype, const Shape& shape, const Strides& strides);

  // Checks a record from outside. ND4J's empty array of rank 0, which is no scalar, becomes one of shape [0].
  static ShapeInfo parse(std::span<const int64_t> words, DType dtype);
  // Does the same for a record whose flags give its dtype, and whose rank gives its length.
  static ShapeInfo parse(const int64_t* words);
  // Returns the count of words in a record that starts with this rank.
  static size_t length_for(int64_t rank);

  DType dtype() const { return dtype_; }
  int rank() const { return static_cast<int>(words_[0]); }
  Shape shape() const { return {words_.begin() + 1, words_.begin() + 1 + rank()}; }
  Strides strides() const { return {words_.begin() + 1 + rank(), words_.end() - 3}; }
  std::span<const int64_t> words() const { return {words_.data(), words_.size()}; }

 private:
  SmallVector<int64_t, 14> words_;
  DType dtype_;
};

}  // namespace ndg::core
