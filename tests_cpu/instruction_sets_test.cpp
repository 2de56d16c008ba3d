#include <hwy/targets.h>

#include "ops/registry.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

// Each set of kernels that this CPU can run must give what the best one does.
TEST(InstructionSets, Agree) {
  const int64_t supported = hwy::SupportedTargets();
  for (const OpDecl& op : Registry::get().all()) {
    if (op.samples.empty()) continue;
    for (const DType dtype : dtypes_of(op, op.samples.front())) {
      const SampleCall call = make_call(op, op.samples.front(), dtype).in_layout(Layout::Fortran);
      const NDArray best = call.run({}).front().dense();
      for (int64_t rest = supported & (supported - 1); rest != 0; rest &= rest - 1) {
        hwy::SetSupportedTargetsForTest(rest);
        EXPECT_TRUE(agree(call.run({}).front().dense(), best))
            << op.name << ' ' << format_as(dtype) << ' ' << hwy::TargetName(rest & -rest);
      }
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

}  // namespace
}  // namespace ndg::core::test
