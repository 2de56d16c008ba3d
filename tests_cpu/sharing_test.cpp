// GPU memory that changes hands is let go only after the streams have been ordered.
#include "libnd4j/array/sharing.h"

#include "libnd4j/memory/memory_use.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

class SharedGpu : public FakeGpu {};

class Sharing : public testing::Test {
 protected:
  void lend_and_drop() const { NDArray(DType::Int32, {1024}, device).share(device); }

  const Device device = Device::cuda(55);
  SharedGpu& gpu = FakeGpu::install<SharedGpu>(device);
};

TEST_F(Sharing, ALendersStreamsWaitBeforeItGetsItsMemoryBack) {
  const int before = gpu.orderings;
  int at_release = 0;
  borrowed_on(device, std::shared_ptr<void>(&gpu, [&](void*) { at_release = gpu.orderings; }));
  EXPECT_EQ(at_release, before + 1);
}

TEST_F(Sharing, OurMemoryIsKeptUntilTheStreamsCanBeOrdered) {
  gpu.is_capturing = true;
  lend_and_drop();
  EXPECT_EQ(memory_use(device).live, 4096);
  gpu.is_capturing = false;
  lend_and_drop();
  EXPECT_EQ(memory_use(device).live, 0);
}

}  // namespace
}  // namespace ndg::core::test
