// Arrays for checking ops: making them, laying them out and comparing them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "libnd4j/array/ndarray.h"

namespace ndg::core::checks {

enum class Layout { C, Fortran, Permuted, Sliced, Reversed };
inline constexpr std::array kLayouts = {Layout::C, Layout::Fortran, Layout::Permuted, Layout::Sliced, Layout::Reversed};
std::string_view format_as(Layout layout);

NDArray array_of(DType dtype, const Shape& shape, std::vector<double> elements);
// Whole numbers, if the dtype is not floating.
NDArray random_array(DType dtype, const Shape& shape, double low, double high, unsigned seed);
// The same elements in a new buffer. Those of the buffer that a sliced array skips are all 1.
NDArray laid_out(const NDArray& array, Layout layout);
// Every element of the array's buffer.
NDArray whole_buffer(const NDArray& array);

// In C order.
std::vector<double> elements_of(const NDArray& array);
// Nothing for equal dtypes, shapes and elements. Floating ones may differ by a few roundings of the largest.
std::optional<std::string> difference(const NDArray& actual, const NDArray& expected);

}  // namespace ndg::core::checks
