// This runs the registry suite on every built-in op and every op of a dialect. The Python tests compare the reference
// runs with NumPy, SciPy, ONNX's node tests and SystemDS.
#include "checks/suite.h"

#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

class OpSuite : public DeviceTest, public testing::WithParamInterface<TestedOp> {};

TEST_P(OpSuite, PassesEveryCheck) {
  const OpDecl& op = *GetParam().op;
  EXPECT_THAT(op.doc, testing::EndsWith("."));
  if (op.is_beyond_arrays()) GTEST_SKIP() << "samples are arrays, so a Python test checks it";
  ASSERT_FALSE(op.samples.empty()) << "the declaration needs a .sample(...)";
  for (const Check& check : all_checks()) {
    OpTest test(op, tested_device());
    check.run(test);
    EXPECT_THAT(test.failures, testing::IsEmpty()) << check.name;
    if (test.skipped) RecordProperty(fmt::format("skipped {}", check.name), *test.skipped);
  }
}

INSTANTIATE_TEST_SUITE_P(Registry, OpSuite, testing::ValuesIn(all_tested_ops()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace ndg::core::test
