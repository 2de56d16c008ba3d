// Which memory a caller's stream may have, and what a caller's CUDA graph keeps.
#include "libnd4j/stream_scope.h"

#include "libnd4j/array/sharing.h"
#include "libnd4j/memory/memory_use.h"
#include "loops/random_state.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

class StreamingGpu : public FakeGpu {
 public:
  CallerStream describe_stream(void* handle) override { return {handle, reinterpret_cast<uintptr_t>(handle), capture}; }
  void redirect(const CallerStream* stream) noexcept override {
    current = stream != nullptr ? stream->handle : nullptr;
  }
  void flag_end_of_graph(const CallerStream& /*stream*/, std::atomic<bool>& flag) override { has_ended = &flag; }
  void order_before(void* stream) override { ordered = stream; }
  void upload(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override { upload_streams.push_back(current); }

  uint64_t capture = 0;
  void* current = nullptr;
  void* ordered = nullptr;
  std::atomic<bool>* has_ended = nullptr;
  std::vector<void*> upload_streams;
};

class StreamScopes : public testing::Test {
 protected:
  static constexpr int64_t kBytes = 4096;

  ~StreamScopes() override {
    if (gpu.has_ended != nullptr) destroy_graph();
    trim_memory(device);
  }

  void destroy_graph() {
    *std::exchange(gpu.has_ended, nullptr) = true;
    gpu.capture = 0;
  }

  const std::byte* passing_block() const { return Memory(device, kBytes).data(); }

  const std::byte* passing_block_on(char& stream) const {
    const StreamScope scope(device, &stream);
    return passing_block();
  }

  const Device device = Device::cuda(51);
  StreamingGpu& gpu = FakeGpu::install<StreamingGpu>(device);
  char first = 0;
  char second = 0;
};

TEST_F(StreamScopes, Nest) {
  StreamScope::enter(device, &first);
  StreamScope::enter(device, &second);
  EXPECT_EQ(gpu.current, &second);
  StreamScope::leave();
  EXPECT_EQ(gpu.current, &first);
  StreamScope::leave();
  EXPECT_EQ(gpu.current, nullptr);
  EXPECT_THAT(StreamScope::leave, fails_with("has entered no stream"));
  EXPECT_THAT([&] { StreamScope::enter(Device::cpu(), &first); }, fails_with("device: expected a GPU, got cpu"));
}

TEST_F(StreamScopes, ABlockThatOneStreamHasFreedServesNoOther) {
  const std::byte* block = passing_block_on(first);
  EXPECT_NE(passing_block_on(second), block);
  EXPECT_NE(passing_block(), block);
  EXPECT_EQ(passing_block_on(first), block);
}

TEST_F(StreamScopes, AStreamWaitsForTheMainOneBeforeItTakesItsBlock) {
  const std::byte* block = passing_block();
  gpu.ordered = nullptr;
  EXPECT_EQ(passing_block_on(first), block);
  EXPECT_EQ(gpu.ordered, &first);
}

TEST_F(StreamScopes, AnArrayIsUploadedOnTheMainStream) {
  const NDArray array = random_array(DType::Float32, {9}, 0, 1, 1);
  const StreamScope scope(device, &first);
  ArrayAccess::read(array, device);
  EXPECT_EQ(gpu.upload_streams.back(), nullptr);
  EXPECT_EQ(gpu.current, &first);
}

TEST_F(StreamScopes, MemoryThatIsBorrowedWithinOneOrdersNoStreams) {
  const int before = gpu.orderings;
  std::shared_ptr<void> longer;
  {
    const StreamScope scope(device, &first);
    borrowed_on(device, nullptr);
    longer = borrowed_on(device, nullptr);
  }
  EXPECT_EQ(gpu.orderings, before);
  longer.reset();
  EXPECT_EQ(gpu.orderings, before + 1);
}

TEST_F(StreamScopes, AGraphKeepsItsMemoryUntilItIsDestroyed) {
  gpu.capture = 1;
  const std::byte* block = passing_block_on(first);
  EXPECT_EQ(passing_block_on(first), block);
  {
    const StreamScope scope(device, &first);
    ArrayAccess::write(NDArray(DType::UInt8, {2 * kBytes}, device), device);
  }
  trim_memory(device);
  EXPECT_EQ(memory_use(device).live, 3 * kBytes);
  destroy_graph();
  trim_memory(device);
  EXPECT_EQ(memory_use(device).live, 0);
}

TEST_F(StreamScopes, TheHostKeepsNoCopyOfWhatAGraphWrites) {
  const NDArray array(DType::Float32, {9}, device);
  const auto downloads_of_two_reads = [&] {
    gpu.downloads = 0;
    for (int read = 0; read < 2; ++read) ArrayAccess::read(array);
    return gpu.downloads.load();
  };
  gpu.capture = 3;
  {
    const StreamScope scope(device, &first);
    ArrayAccess::read(array, device);
    ArrayAccess::write(array, device);
  }
  EXPECT_EQ(downloads_of_two_reads(), 2);
  destroy_graph();
  trim_memory(device);
  EXPECT_EQ(downloads_of_two_reads(), 1);
}

TEST_F(StreamScopes, WhatAGraphReadsIsWrittenOnlyOnTheGpu) {
  const NDArray array(DType::Float32, {9}, device);
  ArrayAccess::write(array);
  gpu.capture = 4;
  {
    const StreamScope scope(device, &first);
    ArrayAccess::read(array, device);
  }
  EXPECT_FALSE(array.buffer()->accepts_writes_on(Device::cpu()));
  EXPECT_THAT([&] { ArrayAccess::write(array); }, fails_with("a captured CUDA graph uses the array on cuda:51"));
  destroy_graph();
  EXPECT_NO_THROW(ArrayAccess::write(array));
}

TEST_F(StreamScopes, ACaptureRefusesWhatItWouldNotRepeat) {
  const NDArray array(DType::Float32, {9}, device);
  ArrayAccess::write(array, device);
  gpu.capture = 2;
  const StreamScope scope(device, &first);
  EXPECT_THAT([&] { ArrayAccess::read(array); }, fails_with("a copy between the host and the GPU cannot be captured"));
  EXPECT_THAT([] { take_draw(1); }, fails_with("a random draw cannot be captured"));
}

}  // namespace
}  // namespace ndg::core::test
