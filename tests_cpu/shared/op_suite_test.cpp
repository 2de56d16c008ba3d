// The registry suite, on every built-in op. The Python tests compare its reference runs with NumPy and SciPy.
#include "checks/suite.h"
#include "ops/registry.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

class OpSuite : public DeviceTest, public testing::WithParamInterface<std::string> {};

TEST_P(OpSuite, PassesEveryCheck) {
  const OpDecl& op = Registry::get().at(GetParam());
  EXPECT_THAT(op.doc, testing::EndsWith("."));
  if (op.is_beyond_arrays()) GTEST_SKIP() << "samples are arrays, so test_lists.py or test_sparse.py checks it";
  ASSERT_FALSE(op.samples.empty());
  for (const Check& check : all_checks()) {
    OpTest test(op, tested_device());
    check.run(test);
    EXPECT_THAT(test.failures, testing::IsEmpty()) << check.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Registry, OpSuite, testing::ValuesIn(op_names()), [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ndg::core::test
