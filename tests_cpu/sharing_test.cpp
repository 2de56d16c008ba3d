// GPU memory that changes hands is let go only after the streams have been ordered.
#include "libnd4j/array/sharing.h"

#include "libnd4j/memory/memory_use.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

class SharedCard : public FakeCard {};

class Sharing : public testing::Test {
 protected:
  void lend_and_drop() const { NDArray(DType::Int32, {1024}, device).share(device); }

  const Device device = Device::cuda(55);
  SharedCard& card = FakeCard::install<SharedCard>(device);
};

TEST_F(Sharing, ALendersStreamsWaitBeforeItGetsItsMemoryBack) {
  const int before = card.orderings;
  int at_release = 0;
  borrowed_on(device, std::shared_ptr<void>(&card, [&](void*) { at_release = card.orderings; }));
  EXPECT_EQ(at_release, before + 1);
}

TEST_F(Sharing, OurMemoryIsKeptUntilTheStreamsCanBeOrdered) {
  card.is_capturing = true;
  lend_and_drop();
  EXPECT_EQ(memory_use(device).live, 4096);
  card.is_capturing = false;
  lend_and_drop();
  EXPECT_EQ(memory_use(device).live, 0);
}

}  // namespace
}  // namespace ndg::core::test
