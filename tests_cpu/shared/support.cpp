#include "tests_cpu/shared/support.h"

#include <cctype>

#include "libnd4j/cuda_driver.h"
#include "ops/dialects.h"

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

std::vector<TestedOp> all_tested_ops() {
  std::vector<TestedOp> all;
  for (const OpDecl& op : Registry::get().all()) all.push_back({op.name, &op});
  for (const NamedRegistry& dialect : kDialects) {
    for (const OpDecl& op : dialect.get().all()) {
      // A test's name cannot hold the punctuation of an opcode such as "ba+*", so that is written in hexadecimal.
      std::string name = fmt::format("{}_", dialect.name);
      for (const unsigned char letter : op.name)
        name += std::isalnum(letter) != 0 || letter == '_' ? std::string(1, static_cast<char>(letter))
                                                           : fmt::format("_{:02X}", letter);
      all.push_back({name, &op});
    }
  }
  return all;
}

Values run(std::string_view op, const Values& inputs, const NamedAttributes& attributes, const Values& outputs) {
  const OpDecl& declaration = Registry::get().at(op);
  return run_bound(declaration, bind_named(declaration, inputs.size(), attributes), inputs, {.device = tested_device()},
                   outputs);
}

}  // namespace ndg::core::test
