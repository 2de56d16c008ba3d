#include <hwy/targets.h>

#include "ops/registry.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

void expect_same_on_every_target(const SampleCall& call, const std::string& description) {
  const int64_t supported = hwy::SupportedTargets();
  const Values best = call.run({});
  for (int64_t rest = supported & (supported - 1); rest != 0; rest &= rest - 1) {
    hwy::SetSupportedTargetsForTest(rest);
    const Values results = call.run({});
    hwy::SetSupportedTargetsForTest(0);
    ASSERT_EQ(results.size(), best.size()) << description;
    for (size_t i = 0; i < best.size(); ++i)
      EXPECT_TRUE(agree(results[i].dense(), best[i].dense()))
          << description << ", result " << i << ", " << hwy::TargetName(rest & -rest);
  }
}

// Each set of kernels that this CPU can run must give what the best one does.
TEST(InstructionSets, Agree) {
  for (const OpDecl& op : Registry::get().all()) {
    for (size_t i = 0; i < op.samples.size(); ++i) {
      for (const DType dtype : dtypes_of(op, op.samples[i])) {
        expect_same_on_every_target(make_call(op, op.samples[i], dtype).in_layout(Layout::Fortran),
                                    fmt::format("{}, sample {}, {}", op.name, i, dtype));
      }
    }
  }
}

}  // namespace
}  // namespace ndg::core::test
