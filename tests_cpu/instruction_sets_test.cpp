#include "libnd4j/platform/cpu.h"
#include "ops/registry.h"
#include "tests_cpu/each_vectors.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

void expect_same_on_every_target(const SampleCall& call, const std::string& description) {
  const Values best = call.run({});
  const Vectors widest = cpu_vectors();
  with_each_vectors([&] {
    if (cpu_vectors() == widest) return;
    const Values results = call.run({});
    ASSERT_EQ(results.size(), best.size()) << description;
    for (size_t i = 0; i < best.size(); ++i)
      EXPECT_TRUE(agree(results[i].dense(), best[i].dense())) << description << ", result " << i;
  });
}

// Each set of kernels that this CPU can run must give what the best one does.
TEST(InstructionSets, Agree) {
  if (cpu_vectors() == Vectors::Baseline) GTEST_SKIP() << "this CPU has only one width of vectors";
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
