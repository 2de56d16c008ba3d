#include "tests_cpu/shared/support.h"

#include "libnd4j/cuda_driver.h"
#include "ops/registry.h"

namespace ndg::core::test {

void DeviceTest::SetUpTestSuite() {
  try {
    if (tested_device().is_cuda()) cuda_driver(tested_device());
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
}

testing::AssertionResult agree(const NDArray& actual, const NDArray& expected) {
  const std::optional<std::string> found = difference(actual, expected);
  return found ? testing::AssertionFailure() << *found : testing::AssertionSuccess();
}

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  for (const OpDecl& op : Registry::get().all()) names.push_back(op.name);
  return names;
}

Values run(std::string_view op, const Values& inputs, const NamedAttributes& attributes, const Values& outputs) {
  const OpDecl& declaration = Registry::get().at(op);
  return run_bound(declaration, bind_named(declaration, inputs.size(), attributes), inputs, {.device = tested_device()},
                   outputs);
}

}  // namespace ndg::core::test
