// These read and write one array, as Nd4j.write saves it and Nd4j.read loads it. Such files are commonly named .bin.
#pragma once

#include <bit>
#include <string>
#include <string_view>

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

// Reads what Java's DataOutputStream wrote: big-endian numbers, texts and arrays, one after another.
class Nd4jReader {
 public:
  explicit Nd4jReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t number(size_t width);
  double real() { return std::bit_cast<double>(number(sizeof(double))); }
  std::string_view text() { return take(number(2)); }
  NDArray array();

 private:
  std::string_view take(size_t count);
  // Returns a block's dtype and count, and leaves its elements next.
  std::pair<DType, int64_t> header();
  NDArray elements(DType dtype, const Shape& shape, const Axes& order);

  std::string_view rest_;
};

bool is_nd4j_array(std::string_view bytes);
NDArray read_nd4j_array(std::string_view bytes);
std::string write_nd4j_array(const NDArray& array);

}  // namespace ndg::core
