// These functions make, lay out and compare the arrays with which ops are checked.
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
// The elements are whole numbers if the dtype is not floating.
NDArray random_array(DType dtype, const Shape& shape, double low, double high, unsigned seed);
// Copies the elements into a new buffer of that layout. The elements that a sliced array skips are all 1.
NDArray laid_out(const NDArray& array, Layout layout);
// Views every element of the array's buffer.
NDArray whole_buffer(const NDArray& array);

// Returns the elements in C order.
std::vector<double> elements_of(const NDArray& array);
// Describes the first difference in dtype, shape or elements, or returns nothing. Floating elements may differ by a few
// ulps of the max magnitude.
std::optional<std::string> difference(const NDArray& actual, const NDArray& expected);

}  // namespace ndg::core::checks
