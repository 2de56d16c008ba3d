// Matmuls and convolutions give the same results where NVIDIA's libraries have no algorithm for them.
#include "graph/build/gradient_graph.h"
#include "graph/runtime/model.h"
#include "ops/compose.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

// Its libraries refuse everything. Kernels go to a real GPU if there is one, and are otherwise only compiled.
class RefusingGpu : public FakeGpu {
 public:
  int architecture() const override { return inner_.architecture(); }
  int hardware_architecture() const override { return inner_.hardware_architecture(); }
  void* allocate(size_t bytes) override { return inner_.allocate(bytes); }
  void free(void* memory) noexcept override { inner_.free(memory); }
  void upload(void* to, const void* from, size_t bytes) override { inner_.upload(to, from, bytes); }
  void download(void* to, const void* from, size_t bytes) override { inner_.download(to, from, bytes); }
  void synchronize() override { inner_.synchronize(); }
  std::span<ErrorWord> allocate_error_words(size_t count) override { return inner_.allocate_error_words(count); }
  void* load_kernel(const std::string& cubin) override { return inner_.load_kernel(cubin); }
  void launch(void* kernel, const LaunchGeometry& geometry, const void* arguments) override {
    inner_.launch(kernel, geometry, arguments);
  }
  bool multiply(const helpers::Gemm& /*product*/, const helpers::cuda::LibraryOptions& /*options*/,
                const helpers::cuda::Allocator& /*workspace*/) override {
    return ++refusals, false;
  }
  bool convolve(const helpers::Convolution& /*convolution*/, helpers::cuda::ConvDirection /*direction*/,
                const helpers::cuda::LibraryOptions& /*options*/,
                const helpers::cuda::Allocator& /*workspace*/) override {
    return ++refusals, false;
  }

  const bool is_real = cuda_module().gpu_count() > 0;
  int refusals = 0;

 private:
  CudaDriver& inner_ = is_real ? cuda_driver(tested_device()) : *new FakeGpu;
};

class Fallbacks : public testing::TestWithParam<Precision> {
 protected:
  Var input(const Shape& shape, double limit = 1) {
    inputs.emplace_back(random_array(DType::Float32, shape, -limit, limit, ++seed));
    return builder.input({DType::Float32, to_dims(shape)});
  }
  Var weights(const Shape& shape) { return builder.constant(random_array(DType::Float32, shape, -0.5, 0.5, ++seed)); }

  void expect_as_on_cpu(const Graph& graph) {
    const int before = gpu.refusals;
    const Values actual =
        Model(graph, {.device = device, .precision = GetParam()}).compute(inputs, graph.outputs, nullptr);
    EXPECT_GT(gpu.refusals, before);
    if (!gpu.is_real) GTEST_SKIP() << "the fallback was planned and compiled, but there is no GPU to run it";
    const Values expected = Model(graph, {}).compute(inputs, graph.outputs, nullptr);
    const double tolerance = GetParam() == Precision::Float32 ? 1e-4 : GetParam() == Precision::Float16 ? 2e-2 : 0.15;
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_THAT(elements_of(actual[i].dense()),
                  testing::Pointwise(testing::DoubleNear(tolerance), elements_of(expected[i].dense())));
    }
  }

  const Device device = Device::cuda(50);
  RefusingGpu& gpu = FakeGpu::install<RefusingGpu>(device);
  Builder builder;
  Values inputs;
  unsigned seed = 0;
};

TEST_P(Fallbacks, Matmuls) {
  const Var x = input({3, 20, 24});
  expect_as_on_cpu(builder.finish({invoke("relu", {matmul(x, weights({24, 16})) + weights({16})}),
                                   matmul(x, permute(input({3, 10, 24}), {0, 2, 1})), matmul(weights({9, 20}), x)}));
}

TEST_P(Fallbacks, Convolutions) {
  const Var x = input({2, 8, 9, 10});
  const Var features = invoke("convolution", {x, weights({16, 8, 3, 3})}, {{"pads_before", 1}, {"pads_after", 1}});
  expect_as_on_cpu(
      builder.finish({invoke("relu", {features + weights({16, 1, 1})}),
                      invoke("convolution", {x, weights({12, 4, 2, 3})}, {{"groups", 2}, {"strides", 2}})}));
}

TEST_P(Fallbacks, Gradients) {
  const Var features = invoke("convolution", {input({2, 8, 7, 7}), input({16, 8, 3, 3}, 0.1)}, {{"strides", 2}});
  const Graph graph = builder.finish({invoke("tanh", {matmul(reshape(features, {2, 144}), input({144, 8}, 0.1))})});
  expect_as_on_cpu(gradient_graph(graph, {.sources = graph.inputs, .summed = graph.outputs}));
}

INSTANTIATE_TEST_SUITE_P(Precisions, Fallbacks,
                         testing::Values(Precision::Float32, Precision::Float16, Precision::BFloat16));

}  // namespace
}  // namespace ndg::core::test
