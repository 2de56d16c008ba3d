// What the C++ tests share. The tests in this folder are built into tests_cpu and tests_cuda alike.
#pragma once

#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "graph/runner.h"

namespace ndg::core::test {

// Each of the two programs defines it.
Device tested_device();

// Skips its tests, with the reason, if the device cannot be opened.
class DeviceTest : public testing::Test {
 public:
  static void SetUpTestSuite();  // NOLINT(readability-identifier-naming): GoogleTest names it.
};

enum class Layout { C, Fortran, Permuted, Sliced, Reversed };
inline constexpr std::array kLayouts = {Layout::C, Layout::Fortran, Layout::Permuted, Layout::Sliced, Layout::Reversed};

NDArray array_of(DType dtype, const Shape& shape, std::vector<double> elements);
// Whole numbers, if the dtype is not floating.
NDArray random_array(DType dtype, const Shape& shape, double low, double high, unsigned seed);
// The same elements in a new buffer. Those of the buffer that a sliced array skips are all 1.
NDArray laid_out(const NDArray& array, Layout layout);
// Every element of the array's buffer.
NDArray whole_buffer(const NDArray& array);

// In C order.
std::vector<double> elements_of(const NDArray& array);
// Equal dtypes and shapes. Floating elements may differ by a few roundings of the largest one.
testing::AssertionResult agree(const NDArray& actual, const NDArray& expected);

Values run(std::string_view op, const Values& inputs, const NamedAttributes& attributes = {},
           const Values& outputs = {});
inline NDArray run_one(std::string_view op, const Values& inputs, const NamedAttributes& attributes = {}) {
  return run(op, inputs, attributes).front().dense();
}

inline auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

}  // namespace ndg::core::test
