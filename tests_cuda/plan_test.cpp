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

// It leaves composites for the compiler to expand, as the reader of a file does.
class WholeOps : public Builder {
  bool keeps_whole(const Call& /*call*/) const override { return true; }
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
  WholeOps builder;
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

class MatmulPlans : public GpuPlans {
 protected:
  static constexpr int64_t kWidth = 256;

  Var linear(const Var& x) { return matmul(x, weights({kWidth, kWidth})) + weights({kWidth}); }

  Var number(DType dtype, const Scalar& value) { return builder.constant(array_of_scalars({value}, dtype, {})); }

  Var small_weights(const Shape& shape) {
    const Var codes = builder.constant(random_array(DType::Int8, shape, -128, 128, ++seed));
    return invoke(ops::dequantize, {codes, number(DType::Float32, 0.01)});
  }

  Var through_codes(const Var& x) {
    const Var scale = number(DType::Float32, 0.1);
    const Var zero_point = number(DType::UInt8, 0);
    return invoke(ops::dequantize_elements,
                  {invoke(ops::quantize_elements, {x, scale, zero_point}), scale, zero_point});
  }

  // Leaves out the copies of the arguments and the results.
  std::vector<std::string> kernels_of(const Var& result, Precision precision, const Shape& shape) {
    compile(result, precision);
    std::vector<std::string> kernels = kernels_for(shape);
    std::erase_if(kernels, [](const std::string& name) { return name == "copy" || name == "upload"; });
    return kernels;
  }

  const Shape rows = {2, 300, kWidth};
};

TEST_F(MatmulPlans, TakeAnyActivationAndAGate) {
  const Var x = invoke(ops::hard_swish, {linear(builder.input({DType::Float32, to_dims(rows)}))});
  EXPECT_THAT(kernels_of(linear(invoke(ops::swish, {linear(x)}) * linear(x)), Precision::BFloat16, rows),
              testing::ElementsAre("gemm", "gemm", "gemm"));
}

TEST_F(MatmulPlans, MakeFloat8CodesInTheNormAndTheProductBefore) {
  const Var x = invoke("layer_normalization", {builder.input({DType::Float32, to_dims(rows)})});
  EXPECT_THAT(kernels_of(linear(invoke(ops::gelu_erf, {linear(x)})) + x, Precision::Float8, rows),
              testing::ElementsAre("loop", "float8 gemm", "float8 gemm"));
}

TEST_F(MatmulPlans, KeepAFewRowsOutOfFloat8) {
  EXPECT_THAT(kernels_of(linear(builder.input({DType::Float32, {8, kWidth}})), Precision::Float8, {8, kWidth}),
              testing::ElementsAre("gemm"));
}

TEST_F(MatmulPlans, MakeIntegerCodesInTheNormAndTheProductBefore) {
  const auto layer = [&](const Var& x) { return matmul(through_codes(x), small_weights({kWidth, kWidth})); };
  const Var x = invoke("layer_normalization", {builder.input({DType::Float32, to_dims(rows)})});
  EXPECT_THAT(kernels_of(layer(invoke(ops::gelu_erf, {layer(x)})) + x, Precision::Float16, rows),
              testing::ElementsAre("loop", "integer gemm", "integer gemm"));
}

TEST_F(MatmulPlans, PassCodesFromOneConvolutionToTheNext) {
  const auto layer = [&](const Var& x, int64_t side) {
    return invoke("convolution", {through_codes(x), small_weights({64, 64, side, side})}, {{"pads_before", side / 2}});
  };
  const Shape image = {2, 64, 9, 9};
  EXPECT_THAT(kernels_of(layer(invoke("relu", {layer(builder.input({DType::Float32, to_dims(image)}), 3)}), 1),
                         Precision::Float32, image),
              testing::ElementsAre("loop", "integer conv", "integer conv"));
}

// The parameters are the bits of the weights, of which 0 means floats, and the precision.
class DecoderPlans : public GpuPlans, public testing::WithParamInterface<std::tuple<int64_t, Precision>> {
 protected:
  static constexpr int64_t kWidth = 128;
  static constexpr int64_t kCapacity = 80;

  Var linear(const Var& x) {
    const int64_t bits = std::get<0>(GetParam());
    if (bits == 0) return matmul(x, weights({kWidth, kWidth}));
    const Var codes = builder.constant(random_array(DType::UInt8, {kWidth, kWidth * bits / 8}, 0, 256, ++seed));
    const Var zero_points = builder.constant(random_array(DType::UInt8, {kWidth, kWidth / 32}, 0, 16, ++seed));
    return invoke(ops::quantized_matmul, {x, codes, Var(), zero_points, weights({kWidth, kWidth / 32})},
                  {{"block_size", 32}, {"bits", bits}, {"transpose_b", true}});
  }

  Var norm(const Var& x) { return invoke(ops::rms_norm, {x, weights({kWidth})}); }

  // Returns the kernels of one layer of a Llama, but for the copies of the arguments.
  std::vector<std::string> kernels_of_layer(int64_t time) {
    Var x = builder.input({DType::Float32, {1, time, kWidth}});
    const Var normed = norm(x);
    const auto heads = [&] { return permute(reshape(linear(normed), {1, time, 2, kWidth / 2}), {0, 2, 1, 3}); };
    const Var cache = weights({1, 2, kCapacity, kWidth / 2});
    const Vars attended = invoke_all(builder, ops::cached_attention,
                                     {heads(), heads(), heads(), cache, cache, integer_list(builder, {kCapacity})},
                                     {{"scale", 0.125}, {"is_causal", true}});
    x = x + linear(reshape(permute(attended.front(), {0, 2, 1, 3}), x.shape()));
    const Var normed_again = norm(x);
    const Var gate = linear(normed_again);
    compile(x + linear(gate * invoke(ops::sigmoid, {gate}) * linear(normed_again)), std::get<1>(GetParam()));
    std::vector<std::string> kernels = kernels_for({1, time, kWidth});
    std::erase_if(kernels, [](const std::string& name) { return name == "copy" || name == "upload"; });
    return kernels;
  }
};

TEST_P(DecoderPlans, HaveFiveKernelsInALayerForOneToken) {
  const std::string product = std::get<0>(GetParam()) == 0 ? "projection" : "projection of codes";
  EXPECT_THAT(kernels_of_layer(1), testing::ElementsAre(product, "cached attention", product, product, product));
}

TEST_P(DecoderPlans, HaveFourGemmsInALayerForAPrompt) {
  const std::vector<std::string> kernels = kernels_of_layer(70);
  EXPECT_EQ(std::ranges::count(kernels, "gemm"), 4);
  EXPECT_EQ(std::ranges::count(kernels, "widen codes"), std::get<0>(GetParam()) == 0 ? 0 : 4);
}

INSTANTIATE_TEST_SUITE_P(Weights, DecoderPlans,
                         testing::Combine(testing::Values(0, 4, 8),
                                          testing::Values(Precision::Float32, Precision::Float16,
                                                          Precision::BFloat16)));

TEST_F(GpuPlans, StayInNhwcFromLayerToLayer) {
  const auto layer = [&](const Var& x, const Shape& filters, int64_t groups) {
    return invoke("relu", {invoke("convolution", {x, weights(filters)}, {{"groups", groups}})});
  };
  const Var features = layer(builder.input({DType::Float32, {1, 8, 12, 12}}), {16, 8, 3, 3}, 1);
  compile(layer(layer(invoke("max_pool", {features}, {{"window", 2}}), {16, 1, 3, 3}, 16), {8, 16, 1, 1}, 1),
          Precision::BFloat16);
  EXPECT_THAT(kernels_for({1, 8, 12, 12}),
              testing::ElementsAre("copy", "narrow conv", "pool", "depthwise", "patch gemm", "copy"));
}

TEST_F(GpuPlans, KeepAGrowingListOfFeaturesInOneArray) {
  const auto layer = [&](const Var& x, int64_t channels) {
    return invoke("convolution", {x, weights({16, channels, 3, 3})}, {{"pads_before", 1}, {"pads_after", 1}});
  };
  Vars features = {layer(builder.input({DType::Float32, {2, 3, 6, 6}}), 3)};
  const auto joined = [&] { return invoke("relu", {invoke("concat", features, {{"axis", 1}})}); };
  for (const int64_t channels : {16, 32}) features.push_back(layer(joined(), channels));
  compile(invoke("reduce_mean", {joined()}, {{"axes", Axes{2, 3}}}), Precision::Float16);
  EXPECT_THAT(kernels_for({2, 3, 6, 6}), testing::Not(testing::Contains("copy")));
}

TEST_F(GpuPlans, HaveALoopForAnEmptyRowAndItsTotal) {
  const Var exponentials = invoke("exp", {builder.input({DType::Float32, {0}})});
  compile(invoke("concat", {exponentials, invoke("reduce_sum", {exponentials}, {{"keep_dims", true}})}),
          Precision::Float32);
  EXPECT_THAT(kernels_for({0}), testing::Contains("loop"));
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
