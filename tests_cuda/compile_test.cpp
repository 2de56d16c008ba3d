// NVRTC needs no GPU, so these run anywhere: they send work to a fake GPU, which compiles each kernel and runs none.
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <ranges>

#include "libnd4j/threads.h"
#include "loops/cuda/kernel_cache.h"
#include "ops/registry.h"
#include "tests_cpu/shared/support.h"
#include "tests_cuda/blank_gpu.h"

namespace ndg::core::test {
namespace {

class Compile : public testing::Test {
 protected:
  const Device device = Device::cuda(61);
  BlankGpu& gpu = FakeGpu::install<BlankGpu>(device);
};

class CompileOp : public Compile, public testing::WithParamInterface<TestedOp> {};

// Each sample in float32, and the first in a dtype of each other compute type and a narrow one. A composite's kernels
// are mostly those of other ops, and are many.
TEST_P(CompileOp, Samples) {
  const OpDecl& op = *GetParam().op;
  for (const Sample& sample : op.samples) {
    for (const DType dtype : dtypes_of(op, sample)) {
      constexpr std::array kOthers = {DType::Float64, DType::Float16, DType::Int8, DType::Int64, DType::UInt64};
      if (dtype != DType::Float32 && (&sample != op.samples.data() || std::holds_alternative<CompositeBody>(op.body) ||
                                      std::ranges::count(kOthers, dtype) == 0))
        continue;
      try {
        make_call(op, sample, dtype).run({device});
      } catch (const Error& error) {
        // An op that checks what it has computed finds only zeros here.
        EXPECT_THAT(
            error.what(),
            testing::ContainsRegex("Assert: |matrix 0 is|split_v: |expected a symmetric|of 1 or more|positive values"))
            << format_as(dtype);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Registry, CompileOp, testing::ValuesIn(all_tested_ops()),
                         [](const auto& each) { return each.param.name; });

TEST_F(Compile, ACachedCompositeWithAConstantRunsOnASecondGpu) {
  const Device other = Device::cuda(62);
  FakeGpu::install<BlankGpu>(other);
  const std::vector<TestedOp> all = all_tested_ops();
  const OpDecl& op =
      *std::ranges::find(all, "onnxruntime.ImageScaler", [](const TestedOp& each) { return each.op->name; })->op;
  for (const Device each : {device, other}) {
    const int before = gpu.launches;
    make_call(op, op.samples.front(), DType::Float32).run({each});
    EXPECT_GT(gpu.launches, before);
  }
}

TEST_F(Compile, ShortRowsOfManyLengthsShareAKernel) {
  const auto kernels_after = [&](int64_t length) {
    const OpDecl& op = Registry::get().at("softmax");
    run_op(op, {NDArray(DType::Float32, {50, length})}, Attributes(op.attribute_specs, {}), {device});
    return cuda::loaded_kernels(device).size();
  };
  const size_t kernels = kernels_after(48);
  for (const int64_t length : {96, 192}) EXPECT_EQ(kernels_after(length), kernels) << length;
}

TEST(ParallelJit, TakesTheLargestWorkFirstAndOutlivesAnError) {
  const int threads = default_threads();
  set_default_threads(1);
  std::promise<void> all_are_queued;
  std::vector<size_t> sizes;
  {
    const cuda::ParallelJit jit;
    cuda::ParallelJit::start([&] {
      all_are_queued.get_future().wait();
      fail(Status::DeviceError, "this is met again by the kernel's user");
    });
    for (const size_t size : {2, 1, 3}) cuda::ParallelJit::start([&sizes, size] { sizes.push_back(size); }, size);
    all_are_queued.set_value();
  }
  set_default_threads(threads);
  EXPECT_THAT(sizes, testing::ElementsAre(3, 2, 1));
}

// A GPU of a later generation than NVRTC knows.
class FutureGpu : public BlankGpu {
 public:
  int architecture() const override { return 990; }
  void* load_kernel(const std::string& image) override { return loaded = image, nullptr; }

  std::string loaded;
};

TEST(Architectures, OneThatIsNewerThanTheCompilerGetsPtx) {
  const Device device = Device::cuda(54);
  const FutureGpu& gpu = FakeGpu::install<FutureGpu>(device);
  const OpDecl& op = Registry::get().at("tanh");
  make_call(op, op.samples.front(), DType::Float32).run({device});
  EXPECT_THAT(gpu.loaded, testing::HasSubstr(fmt::format(".target sm_{}", cuda_module().architectures().back())));
}

TEST(Architectures, TheDriverCompilesPtx) {
  if (cuda_module().gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
  static const std::string ptx = cuda_module().compile("extern \"C\" __global__ void kernel(long* x) { *x = 7; }",
                                                       std::vector<std::string>{"--gpu-architecture=compute_75"});
  const Device device = Device::cuda(0);
  const NDArray result(DType::Int64, {}, device);
  const ArrayAccess guard = ArrayAccess::write(result, device);
  cuda_driver(device).launch(cuda_driver(device).load_kernel(ptx), {}, static_cast<const void*>(&guard.data));
  EXPECT_EQ(*ArrayAccess::read(result).as<int64_t>(), 7);
}

bool compiling_leaves_signals_alone() {
  auto compiled = std::async(std::launch::async, [] { cuda_module().compile("__global__ void kernel() {}", {}); });
  struct sigaction action{};
  while (compiled.wait_for(std::chrono::microseconds(100)) != std::future_status::ready && action.sa_handler == SIG_DFL)
    sigaction(SIGTERM, nullptr, &action);
  compiled.get();
  return action.sa_handler == SIG_DFL;
}

// Only the first compilation of a process could fail this, so it gets a new one.
TEST(Nvrtc, NeverTakesTheHostsSignals) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(_exit(compiling_leaves_signals_alone() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST_F(Compile, EveryKindOfLoopInEveryDtype) {
  const auto expect_kernels = [&](const char* name, const Values& inputs, const NamedAttributes& attributes = {}) {
    const int before = gpu.launches;
    const OpDecl& op = Registry::get().at(name);
    run_op(op, inputs, Attributes(op.attribute_specs, attributes), {device});
    EXPECT_GT(gpu.launches, before) << name;
  };
  for (const DType dtype : kAllDTypes) {
    if (dtype == DType::Utf8) continue;
    const NDArray x(dtype, {1000, 1000});
    for (const Layout layout : kLayouts)
      expect_kernels("contiguous", {laid_out(random_array(dtype, {70, 67}, 0, 1, 1), layout)});
    expect_kernels("cast", {x}, {{"dtype", dtype == DType::Float32 ? DType::Int8 : DType::Float32}});
    if (is_storage_only(dtype)) continue;
    expect_kernels("argmax", {x});
    expect_kernels("softmax", {x});
    expect_kernels("softmax", {x}, {{"axis", 0}});
  }
  for (const DType dtype : {DType::Float32, DType::Int64}) {
    for (const int count : {10, 5000}) expect_kernels("argsort", {NDArray(dtype, {2, 5000})}, {{"count", count}});
  }
  expect_kernels("mergemaxindex", Values(70, NDArray(DType::Float32, {9})));
  expect_kernels("reduce_sum", {NDArray(DType::Float32, {1}).view({int64_t{1} << 32}, {0})});
}

class DiskCache : public Compile {
 protected:
  DiskCache() { setenv("NDGRAPH_KERNEL_CACHE", folder.c_str(), 1); }
  ~DiskCache() override {
    unsetenv("NDGRAPH_KERNEL_CACHE");
    std::filesystem::remove_all(folder);
  }

  // A new signature passes by the cache in memory.
  bool loads(int variant = 0) {
    static int signature = 0;
    const auto source = [&] {
      return cuda::Source{fmt::format("extern \"C\" __global__ void kernel(int) {{}}  // {}", variant)};
    };
    const int before = gpu.launches;
    cuda::Kernel(device, fmt::format("cached {}", ++signature), source).launch({}, nullptr);
    return gpu.launches == before + 1;
  }

  const std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) / fmt::format("ndgraph-kernels-{}", getpid());
};

TEST_F(DiskCache, IsUsedAndMayBeDamaged) {
  EXPECT_TRUE(loads());
  const std::filesystem::path entry = *std::filesystem::directory_iterator(folder);
  const auto written = std::filesystem::last_write_time(entry);
  const uintmax_t size = std::filesystem::file_size(entry);
  EXPECT_TRUE(loads());
  EXPECT_EQ(std::filesystem::last_write_time(entry), written);
  std::filesystem::resize_file(entry, size - 9);
  EXPECT_TRUE(loads());
  EXPECT_EQ(std::filesystem::file_size(entry), size);
}

// A file is in the folder's place, since permissions do not stop root.
TEST_F(DiskCache, MayBeUnwritable) {
  std::ofstream(folder) << "in the way";
  EXPECT_TRUE(loads());
  EXPECT_TRUE(std::filesystem::is_regular_file(folder));
}

TEST_F(DiskCache, MayBeSharedByTwoProcesses) {
  constexpr int kKernels = 6;
  const auto loads_all = [&] {
    return std::ranges::all_of(std::views::iota(0, kKernels), [&](int i) { return loads(i); });
  };
  const pid_t child = fork();
  if (child == 0) _exit(loads_all() ? 0 : 1);
  EXPECT_TRUE(loads_all());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder)), kKernels);
}

}  // namespace
}  // namespace ndg::core::test
