// What a training step is made of on a GPU. A fake one compiles each kernel and runs none.
#include "graph/build/gradient_graph.h"
#include "graph/training/trainer.h"
#include "ops/compose.h"
#include "tests_cpu/shared/support.h"
#include "tests_cuda/blank_gpu.h"

namespace ndg::core::test {
namespace {

// It leaves composites for the compiler to expand, as the reader of a file does.
class WholeOps : public Builder {
  bool keeps_whole(const Call& /*call*/) const override { return true; }
};

class TrainingPlans : public testing::Test {
 protected:
  Var fed(const Shape& shape) {
    inputs.emplace_back(NDArray(DType::Float32, shape, device));
    return builder.input({DType::Float32, to_dims(shape)});
  }

  // Returns the launches of a step with so many small weights.
  int launches_for(int weights) const {
    WholeOps own;
    Vars losses;
    for (int i = 0; i < weights; ++i) losses.push_back(own.constant(random_array(DType::Float32, {1 + i}, -1, 1, i)));
    Graph graph = own.finish(losses);
    graph.losses = graph.outputs;
    for (const ValueId id : graph.outputs) {
      graph.values[id].role = ValueInfo::Role::Trainable;
      graph.values[id].name = fmt::format("w{}", id);
    }
    Trainer trainer(Model(graph, {.device = device}), R"({"updater": "Adam"})");
    const NDArray shares = random_array(DType::Float32, {weights * (weights + 1) / 2 + 1}, -1, 1, 1);
    trainer.apply(shares);
    const int before = gpu.launches;
    trainer.apply(shares);
    return gpu.launches - before;
  }

  const Device device = Device::cuda(59);
  BlankGpu& gpu = FakeGpu::install<BlankGpu>(device);
  WholeOps builder;
  Values inputs;
};

TEST_F(TrainingPlans, GiveABatchNormAndItsReluTwoLoopsEachWay) {
  const Var image = invoke("convolution", {fed({8, 16, 20, 20}), fed({32, 16, 3, 3})});
  const Var statistic = builder.constant(random_array(DType::Float32, {32}, 1, 2, 1));
  const Vars normed = invoke_all(builder, "batch_normalization", {image, statistic, statistic, fed({32}), fed({32})},
                                 {{"training_mode", true}});
  const Graph forward = builder.finish({invoke("convolution", {invoke("relu", {normed[0]}), fed({16, 32, 1, 1})})});
  const Model model(gradient_graph(forward, {.sources = forward.inputs, .fed = forward.outputs}),
                    {.device = device, .precision = Precision::BFloat16});
  inputs.emplace_back(NDArray(DType::Float32, {8, 16, 18, 18}, device));
  Profile profile(device);
  model.compute(inputs, model.graph().outputs, &profile);
  const auto count = [&](std::string_view kernel) {
    return std::ranges::count(profile.events, kernel, &Profile::Event::kernel);
  };
  EXPECT_EQ(count("loop"), 4);
  for (const char* kernel : {"input gradient", "weights gradient", "input gradient gemm", "weights gradient gemm"})
    EXPECT_EQ(count(kernel), 1) << kernel;
}

// A step in parts copies each gradient to the GPU, which is at most a launch.
TEST_F(TrainingPlans, CheckAndUpdateManyWeightsInAFewLaunches) { EXPECT_LE(launches_for(100), 100 + 5); }

}  // namespace
}  // namespace ndg::core::test
