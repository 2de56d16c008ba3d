// The float32 kernels of plans, on each instruction set and at awkward sizes, against the same graph in float64.

#include <cmath>

#include "graph/compiler/compiled_graph.h"
#include "graph/runtime/interpreter.h"
#include "libnd4j/threads.h"
#include "ops/compose.h"
#include "tests_cpu/each_vectors.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

// Traces a network in one dtype. Its arrays hold the same numbers in any other.
class Sketch {
 public:
  explicit Sketch(DType dtype) : dtype_(dtype) {}

  Var input(const Shape& shape, Layout layout = Layout::C) {
    inputs.emplace_back(laid_out(numbers(shape, 1), layout));
    return builder.input({dtype_, to_dims(shape)});
  }
  Var weights(const Shape& shape, int64_t terms = 1) { return builder.constant(numbers(shape, 1 / std::sqrt(terms))); }

  Builder builder;
  Values inputs;

 private:
  NDArray numbers(const Shape& shape, double size) {
    return copy_of(random_array(DType::Float32, shape, -size, size, ++seed_), dtype_, Device::cpu());
  }

  DType dtype_;
  unsigned seed_ = 0;
};

void expect_kernel(std::string_view kernel, const std::function<Var(Sketch&)>& network) {
  Sketch wide(DType::Float64);
  const Graph oracle = wide.builder.finish({cast(network(wide), DType::Float32)});
  const NDArray expected = Interpreter({Device::cpu(), false}).run(oracle, wide.inputs).front().dense();

  Sketch narrow(DType::Float32);
  const Graph graph = narrow.builder.finish({network(narrow)});
  with_each_vectors([&] {
    for (const int threads : {1, 3}) {
      const ThreadLimit limit(threads);
      Constants constants;
      Profile profile(Device::cpu());
      const Values results =
          CompiledGraph(graph, constants, {Device::cpu()}).run(narrow.inputs, graph.outputs, &profile);
      EXPECT_TRUE(agree(results.front().dense(), expected)) << "threads: " << threads;
      EXPECT_THAT(profile.events, testing::Contains(testing::Field(&Profile::Event::kernel, kernel)));
    }
  });
}

TEST(FusedKernels, Matmul) {
  for (const Shape& sizes :
       std::vector<Shape>{{1, 1, 1}, {1, 700, 300}, {13, 33, 47}, {7, 1100, 35}, {150, 512, 70}, {400, 16, 64}}) {
    SCOPED_TRACE(fmt::to_string(sizes));
    for (const Layout layout : {Layout::C, Layout::Fortran}) {
      expect_kernel("packed gemm", [&](Sketch& s) {
        const Var residual = invoke("sin", {s.input({sizes[0], sizes[2]})});
        const Var totals = matmul(s.input({sizes[0], sizes[1]}, layout), s.weights({sizes[1], sizes[2]}, sizes[1]));
        const Var bias = s.weights({sizes[2]});
        return invoke("cos", {invoke(layout == Layout::C ? "relu" : "gelu_erf", {totals + bias + residual})});
      });
      expect_kernel("batched gemm", [&](Sketch& s) {
        const Var left = s.input({3, sizes[0], sizes[1]});
        return invoke("relu", {matmul(left, s.input({sizes[1], sizes[2]}, layout))});
      });
    }
  }
}

struct ConvolutionCase {
  const char* kernel;
  Shape input;
  Shape weights;
  NamedAttributes attributes;
};

TEST(FusedKernels, Convolution) {
  const NamedAttributes same = {{"pads_before", 1}, {"pads_after", 1}};
  const std::vector<ConvolutionCase> cases = {
      {"implicit gemm", {2, 3, 30, 23}, {20, 3, 7, 7}, {{"strides", 2}, {"pads_before", 3}, {"pads_after", 2}}},
      {"implicit gemm", {2, 40, 9, 9}, {70, 40, 1, 1}, {}},
      {"implicit gemm", {1, 40, 9, 9}, {70, 40, 1, 1}, {{"strides", 2}}},
      {"implicit gemm", {1, 130, 4, 5}, {33, 130, 3, 3}, same},
      {"implicit gemm", {2, 12, 90}, {15, 4, 5}, {{"dilations", 3}, {"groups", 3}, {"pads_before", 14}}},
      {"implicit gemm", {1, 5, 4, 6, 7}, {9, 5, 2, 3, 2}, same},
      {"winograd", {2, 70, 29, 34}, {50, 70, 3, 3}, same},
      {"winograd", {1, 32, 26, 31}, {32, 32, 3, 3}, {{"pads_after", 2}}},
      {"depthwise", {2, 37, 11, 9}, {37, 1, 3, 3}, {{"groups", 37}, {"strides", 2}, {"pads_before", 1}}},
      {"depthwise", {1, 20, 45, 70}, {20, 1, 3, 3}, {{"groups", 20}, {"pads_before", 1}, {"pads_after", 1}}},
      {"depthwise", {2, 40, 9, 37}, {40, 1, 5, 5}, {{"groups", 40}, {"pads_before", 2}, {"pads_after", 6}}},
      {"depthwise", {1, 7, 20, 75}, {7, 1, 3, 5}, {{"groups", 7}, {"strides", 2}, {"pads_before", 9}}},
      {"depthwise", {1, 33, 7, 7}, {33, 1, 7, 7}, {{"groups", 33}, {"pads_before", 3}, {"pads_after", 3}}},
      {"depthwise", {2, 18, 300}, {18, 1, 31}, {{"groups", 18}, {"dilations", 2}, {"strides", 3}}},
      {"depthwise", {1, 18, 4, 5, 6}, {18, 1, 3, 3, 3}, {{"groups", 18}, {"pads_before", 1}}}};
  for (const ConvolutionCase& each : cases) {
    SCOPED_TRACE(fmt::format("{} with {}", each.input, each.weights));
    expect_kernel(each.kernel, [&](Sketch& s) {
      const Var images = s.input(each.input);
      const auto convolved = [&] {
        const Var weights = s.weights(each.weights, element_count(each.weights) / each.weights[0]);
        return invoke("convolution", {images, weights, s.weights({each.weights[0]})}, each.attributes);
      };
      const Var residual = invoke("tanh", {convolved()});
      return invoke("relu", {convolved() + residual});
    });
  }
}

TEST(FusedKernels, ConvolutionFarIntoItsPadding) {
  constexpr int64_t kFar = int64_t{1} << 50;
  const NDArray image = random_array(DType::Float32, {1, 1, 3}, 1, 2, 1);
  const NDArray weight = random_array(DType::Float32, {1, 1, 1}, 1, 2, 2);
  const NDArray result = run_one("convolution", {image, weight}, {{"pads_before", kFar}, {"strides", kFar}});
  EXPECT_THAT(elements_of(result),
              testing::ElementsAre(0, testing::DoubleNear(elements_of(image)[0] * elements_of(weight)[0], 1e-6)));
}

TEST(FusedKernels, Pooling) {
  for (const char* op : {"max_pool", "average_pool"}) {
    expect_kernel("pool", [&](Sketch& s) {
      return invoke(op, {s.input({2, 43, 9, 12})}, {{"window", 3}, {"strides", 2}, {"pads_before", 1}});
    });
  }
}

TEST(FusedKernels, Attention) {
  for (const Shape& sizes : std::vector<Shape>{{1, 1, 1}, {1, 70, 64}, {50, 37, 20}, {130, 600, 33}}) {
    SCOPED_TRACE(fmt::to_string(sizes));
    for (const Layout layout : {Layout::C, Layout::Fortran}) {
      expect_kernel("attention", [&](Sketch& s) {
        const Var queries = s.input({3, sizes[0], sizes[2]}, layout);
        const Var scores = matmul(queries, transpose_matrices(s.input({3, sizes[1], sizes[2]}, layout))) * 2;
        const Var weights = invoke("softmax", {scores + s.input({sizes[0], sizes[1]})});
        return matmul(weights, s.input({sizes[1], sizes[2] + 2}, layout));
      });
    }
  }
}

TEST(FusedKernels, Norms) {
  for (const char* op : {"layer_normalization", "rms_normalization"}) {
    for (const int64_t length : {1, 37, 5000})
      expect_kernel("norm", [&](Sketch& s) {
        return invoke(op, {s.input({7, length}), s.weights({length}), s.weights({length})});
      });
  }
}

}  // namespace
}  // namespace ndg::core::test
