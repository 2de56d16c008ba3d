// The C++ tests share these. The tests in this folder are built into tests_cpu and tests_cuda alike.
#pragma once

#include <gmock/gmock.h>

#include "checks/samples.h"

namespace ndg::core::test {

using namespace checks;

// Each of the two programs defines this.
Device tested_device();

// Skips its tests, with the reason, if the device cannot be opened.
class DeviceTest : public testing::Test {
 public:
  static void SetUpTestSuite();  // NOLINT(readability-identifier-naming): GoogleTest names it.
};

testing::AssertionResult agree(const NDArray& actual, const NDArray& expected);
// This is the parameter of a test that runs for every op.
struct TestedOp {
  std::string name;  // It is unique, and fit to be the name of a test.
  const OpDecl* op;

  friend std::ostream& operator<<(std::ostream& out, const TestedOp& tested) { return out << tested.op->name; }
};

// Returns the built-in ops, and then those of each dialect.
std::vector<TestedOp> all_tested_ops();

Values run(std::string_view op, const Values& inputs, const NamedAttributes& attributes = {},
           const Values& outputs = {});
inline NDArray run_one(std::string_view op, const Values& inputs, const NamedAttributes& attributes = {}) {
  return run(op, inputs, attributes).front().dense();
}

inline auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

}  // namespace ndg::core::test
