// These tests cover dtypes, shapes, views, buffers and pools.
#include <cmath>

#include "libnd4j/memory/pool.h"
#include "libnd4j/platform/pages.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

using testing::ElementsAre;

TEST(ShapeInfo, HasNd4jsLayout) {
  const auto words = [](const NDArray& array) {
    return std::vector(array.shape_info().words().begin(), array.shape_info().words().end());
  };
  EXPECT_THAT(words(NDArray(DType::Float32, {2, 20})), ElementsAre(2, 2, 20, 20, 1, 8192, 1, 99));
  EXPECT_THAT(words(NDArray(DType::Float32, {})), ElementsAre(0, 8192, 1, 99));
  EXPECT_EQ(words(NDArray(DType::Int32, {2, 3}).permute({1, 0})).back(), 'f');
  EXPECT_THAT(ShapeInfo::parse(std::array<int64_t, 4>{0, 131080, 1, 99}, DType::Int32).shape(), ElementsAre(0));
}

TEST(NDArray, RefusesImpossibleShapesAndViews) {
  EXPECT_THROW(NDArray(DType::Float32, {-1}), Error);
  EXPECT_THROW(NDArray(DType::Float32, {int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THROW(NDArray(DType::Float32, Shape(33, 1)), Error);
  EXPECT_THAT([] { NDArray(DType::Float32, {4}).view({3}, {2}); }, fails_with("reaches outside"));
  EXPECT_THAT([] { ArrayAccess::write(NDArray(DType::Int8, {int64_t{1} << 55})); }, fails_with("out of memory"));
}

TEST(NDArray, ViewsShareTheirElements) {
  const NDArray x = array_of(DType::Int32, {2, 3}, {0, 1, 2, 3, 4, 5});
  EXPECT_THAT(elements_of(x.view({3}, {-2}, 5)), ElementsAre(5, 3, 1));
  EXPECT_THAT(elements_of(x.view({2, 2}, {0, 3})), ElementsAre(0, 3, 0, 3));
  EXPECT_FALSE(x.view({2, 2}, {0, 3}).is_writable());
  *ArrayAccess::write(x[1][0]).as<int32_t>() = 9;
  EXPECT_THAT(elements_of(x.permute({1, 0})), ElementsAre(0, 9, 1, 4, 2, 5));
}

TEST(DTypeTable, FindsEachRowByEachOfItsCodes) {
  for (const DType dtype : kAllDTypes) {
    const DTypeInfo& info = info_of(dtype);
    EXPECT_EQ(info.dtype, dtype);
    EXPECT_EQ(dtype_from_name(info.name), dtype);
    EXPECT_EQ(dtype_from_number(static_cast<int64_t>(dtype)), dtype);
    EXPECT_EQ(find_dtype(&DTypeInfo::onnx_code, info.onnx_code), dtype);
    if (is_storage_only(dtype)) continue;
    EXPECT_EQ(find_dtype(&DTypeInfo::numpy_code, std::string_view(info.numpy_code)), dtype);
    EXPECT_EQ(find_dtype(&DTypeInfo::nd4j_name, std::string_view(info.nd4j_name)), dtype);
    EXPECT_EQ(find_dtype(&DTypeInfo::nd4j_flags, info.nd4j_flags), dtype);
  }
  EXPECT_EQ(dtype_from_number(2), std::nullopt);
}

TEST(DTypeTable, HasTheLimitsThatConversionsKeep) {
  for (const DType dtype : kAllDTypes) {
    // The Python tests hold the smaller floats, which have other rules, to ml_dtypes.
    if (!is_floating(dtype) || is_storage_only(dtype)) continue;
    const DTypeInfo& info = info_of(dtype);
    const double ulp = std::ldexp(1.0, -info.mantissa_bits);
    const std::vector<double> exact = {info.max_finite, info.min_normal * ulp, 1 + ulp};
    EXPECT_EQ(elements_of(array_of(dtype, {3}, exact)), exact) << info.name;
    const std::vector<double> beyond = {info.max_finite * (1 + ulp), info.min_normal * ulp / 2, 1 + ulp / 2};
    EXPECT_THAT(elements_of(array_of(dtype, {3}, beyond)), ElementsAre(HUGE_VAL, 0, 1)) << info.name;
  }
}

TEST(Promotion, NeverTakesIntegersThroughFloats) {
  EXPECT_EQ(promote(DType::UInt8, DType::Int8), DType::Int16);
  EXPECT_EQ(promote(DType::UInt64, DType::Int64), DType::Int64);
  EXPECT_EQ(promote(DType::Int64, DType::Float16), DType::Float16);
  EXPECT_EQ(promote(DType::BFloat16, DType::Float16), DType::Float32);
  EXPECT_THROW(promote(DType::Utf8, DType::Int8), Error);
}

class Buffers : public testing::Test {
 protected:
  void SetUp() override { gpu.uploads = gpu.downloads = 0; }

  const Device device = Device::cuda(60);
  FakeGpu& gpu = FakeGpu::install(device);
};

TEST_F(Buffers, CopyOnlyWhenASideIsStale) {
  const NDArray x = array_of(DType::Int32, {2}, {1, 2});
  EXPECT_EQ(NDArray(DType::Int32, {2}).buffer()->residence(), Residence::Nowhere);
  for (int read = 0; read < 2; ++read) EXPECT_EQ(*ArrayAccess::read(x, device).as<int32_t>(), 1);
  EXPECT_EQ(x.buffer()->residence(), Residence::Both);
  std::fill_n(ArrayAccess::write(x, device).as<int32_t>(), 2, 7);
  EXPECT_EQ(x.buffer()->residence(), Residence::Device);
  EXPECT_THAT(elements_of(x), ElementsAre(7, 7));
  EXPECT_EQ(gpu.uploads, 1);
  EXPECT_EQ(gpu.downloads, 1);
}

TEST_F(Buffers, APartialWriteFetchesTheRestAndAWholeOneDoesNot) {
  const NDArray x = array_of(DType::Int32, {2}, {1, 2});
  *ArrayAccess::write(x[1], device).as<int32_t>() = 5;
  EXPECT_THAT(elements_of(x), ElementsAre(1, 5));
  ArrayAccess::write(array_of(DType::Int32, {2}, {1, 2}), device);
  EXPECT_EQ(gpu.uploads, 1);
}

TEST_F(Buffers, NoCopyOfSharedMemoryIsTrusted) {
  const NDArray x = array_of(DType::Int32, {}, {1});
  auto* shared = x.share(Device::cpu()).as<int32_t>();
  EXPECT_EQ(*ArrayAccess::read(x, device).as<int32_t>(), 1);
  *shared = 2;
  EXPECT_EQ(*ArrayAccess::read(x, device).as<int32_t>(), 2);
  EXPECT_THAT([&] { ArrayAccess::write(x, device); }, fails_with("shared with another library"));
}

TEST_F(Buffers, AnArrayOfTheHostCanBeReadOnTwoGpus) {
  const Device other = Device::cuda(58);
  FakeGpu::install(other);
  const NDArray x = array_of(DType::Int32, {2}, {1, 2});
  {
    const ArrayAccess first = ArrayAccess::read(x, device);
    const ArrayAccess second = ArrayAccess::read(x[1], other);
    EXPECT_EQ(first.as<int32_t>()[1], 2);
    EXPECT_EQ(*second.as<int32_t>(), 2);
    EXPECT_NE(second.as<int32_t>(), first.as<int32_t>() + 1);
  }
  EXPECT_FALSE(x.buffer()->is_pinned());
  *ArrayAccess::write(x, device).as<int32_t>() = 5;
  EXPECT_THAT([&] { ArrayAccess::read(x, other); }, fails_with("cannot also be used on cuda:58"));
}

TEST_F(Buffers, AWriteOutdatesLazyContents) {
  const NDArray x(DType::Int8, {2});
  x.buffer()->set_lazy_contents([](std::byte* memory) { std::fill_n(memory, 2, std::byte{1}); });
  *ArrayAccess::write(x[1]).as<int8_t>() = 5;
  x.buffer()->drop();
  EXPECT_THAT(elements_of(x), ElementsAre(1, 5));
}

TEST_F(Buffers, AnAccessPins) {
  const NDArray x(DType::Int32, {2});
  std::optional access = ArrayAccess::write(x, device);
  EXPECT_TRUE(x.buffer()->is_pinned());
  access.reset();
  EXPECT_FALSE(x.buffer()->is_pinned());
}

TEST(Pool, ReusesBlocksAndKeepsToItsLimit) {
  int live = 0;
  const auto allocate = [&](size_t bytes) {
    ++live;
    return std::malloc(bytes);
  };
  const auto free = [&](void* block, size_t) {
    --live;
    std::free(block);
  };
  Pool pool({allocate, free}, 1 << 20);
  void* first = pool.allocate(600'000);
  void* second = pool.allocate(600'000);
  pool.release(first, 600'000);
  pool.release(second, 600'000);
  EXPECT_EQ(live, 1);
  EXPECT_EQ(pool.allocate(599'000), second);
  pool.release(second, 599'000);
  pool.trim();
  EXPECT_EQ(live, 0);
}

TEST(Pool, GrowsTheBlockThatWasFreedLast) {
#ifndef __linux__
  GTEST_SKIP() << "Only Linux can move pages.";
#endif
  int fresh = 0;
  size_t held = 0;
  bool has_room_to_grow = true;
  const auto allocate = [&](size_t bytes) {
    ++fresh;
    held += bytes;
    return map_pages(bytes);
  };
  const auto free = [&](void* block, size_t bytes) {
    held -= bytes;
    unmap_pages(block, bytes);
  };
  const auto grow = [&](void* block, size_t bytes, size_t new_bytes) -> void* {
    if (!has_room_to_grow) return nullptr;
    held += new_bytes - bytes;
    return grow_pages(block, bytes, new_bytes);
  };
  constexpr size_t kMiB = 1 << 20;
  Pool pool({allocate, free, grow}, 64 * kMiB);
  auto* small = static_cast<char*>(pool.allocate(kMiB));
  small[kMiB - 1] = 7;
  pool.release(small, kMiB);
  auto* large = static_cast<char*>(pool.allocate(8 * kMiB));
  EXPECT_EQ(large[kMiB - 1] + large[8 * kMiB - 1], 7);
  EXPECT_EQ(fresh, 1);
  EXPECT_EQ(pool.cached_bytes(), 0);

  has_room_to_grow = false;
  pool.release(large, 8 * kMiB);
  pool.release(pool.allocate(16 * kMiB), 16 * kMiB);
  EXPECT_EQ(fresh, 2);
  EXPECT_EQ(held, 16 * kMiB);
}

}  // namespace
}  // namespace ndg::core::test
