// What a GPU's plans are made of, and when they run as CUDA graphs. A fake GPU compiles each kernel and runs none.
#include "graph/runtime/model.h"
#include "libnd4j/memory/memory_use.h"
#include "ops/compose.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

class CapturingGpu : public FakeGpu {
 public:
  struct CountedGraph : CudaGraph {
    explicit CountedGraph(int& counter) : count(counter) {}
    void launch() const override { ++count; }
    int& count;
  };

  std::unique_ptr<CudaGraph> capture(const std::function<void()>& launch) override {
    launch();
    return std::make_unique<CountedGraph>(graph_launches);
  }

  int graph_launches = 0;
};

class GpuPlans : public testing::Test {
 protected:
  Var weights(const Shape& shape) { return builder.constant(random_array(DType::Float32, shape, -1, 1, ++seed)); }

  void compile(const Var& result, Precision precision) {
    model.emplace(builder.finish({result}), ModelOptions{.device = device, .precision = precision});
  }

  void run(const Shape& shape, Profile* profile = nullptr) const {
    model.value().compute({NDArray(DType::Float32, shape, device)}, model.value().graph().outputs, profile);
  }

  std::vector<std::string> kernels_for(const Shape& shape) const {
    Profile profile(device);
    run(shape, &profile);
    std::vector<std::string> kernels;
    std::ranges::transform(profile.events, std::back_inserter(kernels), &Profile::Event::kernel);
    return kernels;
  }

  Var dense_layers(Var x) {
    for (int layer = 0; layer < 3; ++layer) x = invoke("tanh", {matmul(x, weights({16, 16}))});
    return x;
  }

  const Device device = Device::cuda(60);
  CapturingGpu& gpu = FakeGpu::install<CapturingGpu>(device);
  Builder builder;
  unsigned seed = 0;
  std::optional<Model> model;
};

TEST_F(GpuPlans, MergeProjectionsAndFuseAttention) {
  const Var x = builder.input({DType::Float32, {2, 5, 32}});
  const Var mixed =
      invoke("attention", {matmul(x, weights({32, 32})), matmul(x, weights({32, 32})), matmul(x, weights({32, 32}))});
  compile(invoke("layer_normalization", {matmul(mixed, weights({32, 32})) + weights({32}) + x}), Precision::Float16);
  std::vector<std::string> kernels = kernels_for({2, 5, 32});
  std::erase(kernels, "copy");
  EXPECT_THAT(kernels, testing::ElementsAre("gemm", "flash attention", "gemm", "loop"));
}

TEST_F(GpuPlans, StayInNhwcFromLayerToLayer) {
  const auto layer = [&](const Var& x, const Shape& filters, int64_t groups) {
    return invoke("relu", {invoke("convolution", {x, weights(filters)}, {{"groups", groups}})});
  };
  const Var features = layer(builder.input({DType::Float32, {1, 8, 12, 12}}), {16, 8, 3, 3}, 1);
  compile(layer(layer(invoke("max_pool", {features}, {{"window", 2}}), {16, 1, 3, 3}, 16), {8, 16, 1, 1}, 1),
          Precision::BFloat16);
  EXPECT_THAT(kernels_for({1, 8, 12, 12}),
              testing::ElementsAre("copy", "conv", "pool", "depthwise", "patch gemm", "copy"));
}

TEST_F(GpuPlans, AreCudaGraphsFromTheirSecondRun) {
  compile(dense_layers(builder.input({DType::Float32, {4, 16}})), Precision::Float32);
  gpu.graph_launches = 0;
  run({4, 16});
  EXPECT_EQ(gpu.graph_launches, 0);
  run({4, 16});
  gpu.launches = 0;
  run({4, 16});
  EXPECT_EQ(gpu.graph_launches, 2);
  EXPECT_EQ(gpu.launches, 2);  // The copies into the arena, and out of it.
}

TEST_F(GpuPlans, LeaveADrawOutOfTheirCudaGraphs) {
  const Var x = dense_layers(builder.input({DType::Float32, {4, 16}}));
  compile(dense_layers(invoke("dropout", {x}, {{"p", 0.5}})), Precision::Float32);
  for (int warm = 0; warm < 2; ++warm) run({4, 16});
  gpu.graph_launches = gpu.launches = 0;
  run({4, 16});
  EXPECT_EQ(gpu.graph_launches, 2);
  EXPECT_EQ(gpu.launches, 3);
}

TEST_F(GpuPlans, GiveWayToNodesUnderACapThatTheirWeightsPass) {
  Var x = builder.input({DType::Float32, {4, 256}});
  for (int layer = 0; layer < 8; ++layer) x = invoke("tanh", {matmul(x, weights({256, 256}))});
  compile(x, Precision::Float32);
  EXPECT_THAT(kernels_for({4, 256}), testing::Not(testing::Contains("unplanned")));
  const int64_t cap = memory_use(device).live / 4;
  set_memory_cap(device, cap);
  EXPECT_THAT(kernels_for({4, 256}), testing::Each("unplanned"));
  EXPECT_LE(memory_use(device).peak, cap);
  set_memory_cap(device, 0);
  EXPECT_THAT(kernels_for({4, 256}), testing::Not(testing::Contains("unplanned")));
}

}  // namespace
}  // namespace ndg::core::test
