// These read and write the numbers of a matrix as text, in which whole ones keep every digit.
#pragma once

#include <vector>

#include "formats/matrices/lines.h"
#include "libnd4j/array/ndarray.h"
#include "libnd4j/array/scalar.h"

namespace ndg::core {

class NumberList {
 public:
  explicit NumberList(bool keeps_integers) : keeps_integers_(keeps_integers) {}

  // `value` is what `word` was read as.
  void add(const Line& line, std::string_view word, double value, bool negates = false);
  // The array is float64, unless that would round an integer that is to be kept. Then it is of int64 or uint64, and it
  // is an error if neither holds every number.
  NDArray array(const Shape& shape) const;

 private:
  struct LargeInteger {
    size_t index;
    Scalar value;
    int64_t line;
  };

  bool keeps_integers_;
  std::vector<double> values_;
  std::vector<LargeInteger> large_;
};

// Returns float64, int64 or uint64, whichever is the type in which elements of a dtype are written.
DType written_type(DType dtype);
// These are for an element of a C-contiguous array of one of those.
bool is_zero_at(const View& array, int64_t index);
std::string text_of_element(const View& array, int64_t index);

}  // namespace ndg::core
