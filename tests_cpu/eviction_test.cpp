// These tests check what is evicted from a full GPU, and at what cost. A fake GPU's memory is the host's.
#include <thread>

#include "libnd4j/memory/memory_use.h"
#include "libnd4j/memory/transfers.h"
#include "libnd4j/warnings.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

using testing::ElementsAre;

constexpr int64_t kBytes = 4096;

class SmallGpu : public FakeGpu {
 public:
  void* allocate(size_t bytes) override { return blocks < max_blocks ? ++blocks, FakeGpu::allocate(bytes) : nullptr; }
  void free(void* memory) noexcept override {
    --blocks;
    FakeGpu::free(memory);
  }

  std::atomic<int> blocks = 0;
  int max_blocks = 0;
};

class Eviction : public testing::Test {
 protected:
  void SetUp() override {
    gpu.max_blocks = std::numeric_limits<int>::max();
    set_eviction_policy(device, "lru");
    set_memory_cap(device, 3 * kBytes);
    gpu.uploads = gpu.downloads = 0;
    for (int32_t number = 0; number < 6; ++number) {
      arrays.emplace_back(DType::Int32, Shape{kBytes / 4});
      std::fill_n(ArrayAccess::write(arrays.back()).as<int32_t>(), kBytes / 4, number);
    }
  }

  void read(std::initializer_list<int> numbers) {
    for (const int number : numbers) EXPECT_EQ(*ArrayAccess::read(arrays[number], device).as<int32_t>(), number);
  }

  std::vector<int> on_gpu() const {
    std::vector<int> numbers;
    for (int number = 0; number < std::ssize(arrays); ++number) {
      if (arrays[number].buffer()->residence() != Residence::Host) numbers.push_back(number);
    }
    return numbers;
  }

  const Device device = Device::cuda(59);
  SmallGpu& gpu = FakeGpu::install<SmallGpu>(device);
  std::vector<NDArray> arrays;
};

TEST_F(Eviction, LruTakesWhatWasUsedLongestAgo) {
  read({0, 0, 0, 1, 2, 1, 3});
  EXPECT_THAT(on_gpu(), ElementsAre(1, 2, 3));
  read({4});
  EXPECT_THAT(on_gpu(), ElementsAre(1, 3, 4));
}

TEST_F(Eviction, LfuTakesWhatWasUsedLeast) {
  set_eviction_policy(device, "lfu");
  read({0, 0, 0, 1, 1, 2, 3});
  EXPECT_THAT(on_gpu(), ElementsAre(0, 1, 3));
}

TEST_F(Eviction, FewestEvictionsSparesWhatHasLeftBefore) {
  set_eviction_policy(device, "fewest_evictions");
  read({0, 1, 2, 3, 0, 2, 3, 4});
  EXPECT_THAT(on_gpu(), ElementsAre(0, 3, 4));
  EXPECT_THAT([&] { set_eviction_policy(device, "mru"); }, fails_with("expected lru, lfu or fewest_evictions"));
}

TEST_F(Eviction, WritesBackOnlyWhatIsDirty) {
  const TransferTotals before = transfer_totals(device);
  const int64_t evictions = evictions_from(device);
  read({0});
  *ArrayAccess::write(arrays[1][0], device).as<int32_t>() = 9;
  read({2, 3, 4, 5});
  EXPECT_EQ(gpu.downloads, 1);
  EXPECT_EQ(evictions_from(device) - evictions, 3);
  EXPECT_EQ(transfer_totals(device).downloaded_bytes - before.downloaded_bytes, kBytes);
  EXPECT_EQ(transfer_totals(device).uploads - before.uploads, 6);
  EXPECT_EQ(ArrayAccess::read(arrays[1], device).as<int32_t>()[0], 9);
  EXPECT_EQ(ArrayAccess::read(arrays[1], device).as<int32_t>()[1], 1);
  EXPECT_EQ(memory_use(device).peak, 3 * kBytes);
}

TEST_F(Eviction, LeavesWhatIsPinnedOrShared) {
  const ArrayAccess pinned = ArrayAccess::read(arrays[0], device);
  arrays[1].share(device);
  read({2, 3, 4});
  EXPECT_THAT(on_gpu(), ElementsAre(0, 1, 4));
  const ArrayAccess last = ArrayAccess::read(arrays[4], device);
  EXPECT_THAT([&] { read({5}); }, fails_with("would pass its cap of 12288, as 12288 are in use"));
}

TEST_F(Eviction, MakesNoRoomForWhatCouldNeverFit) {
  read({0, 1});
  EXPECT_THAT([&] { Memory(device, 4 * kBytes); }, fails_with("would pass its cap"));
  EXPECT_THAT(on_gpu(), ElementsAre(0, 1));
}

TEST_F(Eviction, ALowerCapEvictsAtOnce) {
  read({0, 1, 2});
  set_memory_cap(device, kBytes);
  EXPECT_THAT(on_gpu(), ElementsAre(2));
}

TEST_F(Eviction, AFullGpuNeedsNoCap) {
  set_memory_cap(device, 0);
  gpu.max_blocks = 2;
  read({0, 1, 2, 3});
  EXPECT_THAT(on_gpu(), ElementsAre(2, 3));
}

TEST_F(Eviction, OneWarningTellsOfAnArrayThatBounces) {
  while (take_warning()) continue;
  const auto bounce = [&](int times) {
    for (int turn = 0; turn < times; ++turn) ArrayAccess::write(arrays[0][0], turn % 2 == 0 ? device : Device::cpu());
  };
  for (int turn = 0; turn < 30; ++turn) {
    for (const NDArray& array : std::span(arrays).subspan(1)) ArrayAccess::write(array[0], device);
  }
  bounce(18);
  EXPECT_EQ(take_warning(), std::nullopt);
  bounce(2);
  EXPECT_THAT(take_warning().value_or(""), testing::HasSubstr("4096 bytes has gone back and forth"));
  bounce(50);
  EXPECT_EQ(take_warning(), std::nullopt);
}

TEST_F(Eviction, ThreadsEvictEachOthersArrays) {
  set_memory_cap(device, 8 * kBytes);
  const auto count_up = [&] {
    std::vector<NDArray> own;
    for (int i = 0; i < 6; ++i)
      *ArrayAccess::write(own.emplace_back(DType::Int32, Shape{kBytes / 4})).as<int32_t>() = 0;
    for (int turn = 0; turn < 600; ++turn) ++*ArrayAccess::write(own[turn % 6][0], device).as<int32_t>();
    for (const NDArray& array : own) EXPECT_EQ(*ArrayAccess::read(array).as<int32_t>(), 100);
  };
  const std::array threads = {std::jthread(count_up), std::jthread(count_up), std::jthread(count_up)};
}

}  // namespace
}  // namespace ndg::core::test
