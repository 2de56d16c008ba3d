// The kernels for codes and for small weights, on each instruction set and at awkward sizes, against the interpreter.
#include "graph/compiler/compiled_graph.h"
#include "graph/runtime/interpreter.h"
#include "libnd4j/platform/cpu.h"
#include "libnd4j/threads.h"
#include "ops/core/quantized.h"
#include "tests_cpu/each_vectors.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

// Calls check() as each CPU that this one can stand in for.
void on_each_cpu(const std::function<void()>& check) {
  const DotProducts all = dot_products();
  DotProducts without_matrices = all;
  without_matrices.amx = without_matrices.i8mm = false;
  with_each_vectors([&] {
    for (const auto& [shown, threads] : {std::pair(all, 3), {without_matrices, 1}, {DotProducts(), 2}}) {
      SCOPED_TRACE(fmt::format("threads: {}", threads));
      set_dot_products_for_test(shown);
      const ThreadLimit limit(threads);
      check();
    }
  });
  set_dot_products_for_test(all);
}

// A file's graph holds composites whole too.
class WholeOps : public Builder {
  bool keeps_whole(const Call& /*call*/) const override { return true; }
};

class IntegerKernels : public testing::Test {
 protected:
  NDArray draw(DType dtype, const Shape& shape, double low, double high) {
    return random_array(dtype, shape, low, high, ++seed_);
  }
  NDArray any_codes(DType dtype, const Shape& shape) {
    return dtype == DType::Int8 ? draw(dtype, shape, -128, 128) : draw(dtype, shape, 0, 256);
  }
  Var input(const NDArray& array) { return builder_->input(type_of(inputs_.emplace_back(array))); }
  Var constant(const NDArray& array) { return builder_->constant(array); }
  Var number(DType dtype, Scalar value) { return constant(array_of_scalars({value}, dtype, {})); }

  Var quantized(const Var& x, double scale, DType dtype, int zero_point) {
    return quantize_to_bytes(x, number(DType::Float32, scale), number(dtype, zero_point));
  }
  Var real(const Var& codes, double scale, int zero_point) {
    return invoke(ops::dequantize, {codes, number(DType::Float32, scale), number(codes.dtype(), zero_point)});
  }

  // The kernel must be the only step but for copies. The weights must also survive their packing.
  void expect_only(std::string_view kernel, const Var& result, double tolerance = 0) {
    const Graph graph = builder_->finish({result});
    const auto interpreted = [&] {
      return elements_of(Interpreter({Device::cpu(), false}).run(graph, inputs_).front().dense());
    };
    const std::vector<double> expected = interpreted();
    on_each_cpu([&] {
      Constants constants;
      Profile profile(Device::cpu());
      const Values results = CompiledGraph(graph, constants, {Device::cpu()}).run(inputs_, graph.outputs, &profile);
      const std::vector<double> actual = elements_of(results.front().dense());
      EXPECT_TRUE(
          std::ranges::equal(actual, expected, [&](double a, double b) { return std::abs(a - b) <= tolerance; }));
      std::vector<std::string_view> kernels;
      for (const Profile::Event& event : profile.events) {
        if (event.kernel != "copy") kernels.push_back(event.kernel);
      }
      EXPECT_THAT(kernels, testing::ElementsAre(kernel));
    });
    EXPECT_TRUE(interpreted() == expected);
    builder_ = std::make_unique<WholeOps>();
    inputs_.clear();
  }

 private:
  std::unique_ptr<Builder> builder_ = std::make_unique<WholeOps>();
  Values inputs_;
  unsigned seed_ = 0;
};

constexpr std::array kBytes = {DType::UInt8, DType::Int8};

TEST_F(IntegerKernels, MatmulIsExactForAllCodesAndZeroPoints) {
  for (const Shape& sizes : std::vector<Shape>{{1, 1, 1}, {2, 700, 70}, {13, 33, 47}, {70, 130, 35}, {300, 17, 64}}) {
    for (const DType left : kBytes) {
      for (const DType right : kBytes) {
        SCOPED_TRACE(fmt::format("{} of {} and {}", sizes, left, right));
        const Var a =
            input(laid_out(any_codes(left, {sizes[0], sizes[1]}), left == right ? Layout::Fortran : Layout::C));
        const Var zero_points = left == DType::Int8 ? constant(any_codes(right, {sizes[2]})) : Var();
        expect_only("integer gemm", invoke(ops::quantized_matmul, {a, constant(any_codes(right, {sizes[1], sizes[2]})),
                                                                   input(any_codes(left, {})), zero_points}));
      }
    }
  }
}

// The weights are at the edges of what two products, and four, can add up to in 16 bits. Some rows hold them, or all.
TEST_F(IntegerKernels, NothingSaturates) {
  for (const double weight : {-128, -65, -64, -33, -32, 32, 33, 64, 65, 127}) {
    for (const int64_t rows : {8, 128}) {
      std::vector<Scalar> weights(128 * 40, 3.0);
      std::fill_n(weights.begin(), rows * 40, weight);
      expect_only("integer gemm",
                  invoke(ops::quantized_matmul, {input(draw(DType::UInt8, {21, 128}, 255, 255.5)),
                                                 constant(array_of_scalars(weights, DType::Int8, {128, 40}))}));
    }
  }
}

TEST_F(IntegerKernels, NorDoBlocksOfNibbles) {
  for (const int64_t size : {16, 48, 128}) {
    const Var weights =
        invoke(ops::dequantize,
               {constant(draw(DType::UInt8, {20, size}, 255, 255.5)),
                constant(draw(DType::Float32, {20, 2}, 0.001, 0.01)), constant(draw(DType::UInt8, {20, 2}, 0, 16))},
               {{"block_size", size}, {"bits", 4}, {"allows_int8", true}});
    const Var ones = input(array_of_scalars(std::vector<Scalar>(5 * 2 * size, 1.0), DType::Float32, {5, 2 * size}));
    expect_only("small weights gemm", matmul(ones, transpose_matrices(weights)), 2e-4);
  }
}

TEST_F(IntegerKernels, BatchedMatmulPacksItsRightSideOnEachRun) {
  for (const bool transposes : {false, true}) {
    const Var a = input(any_codes(DType::UInt8, {2, 3, 37, 70}));
    const Var b = input(any_codes(DType::UInt8, transposes ? Shape{3, 66, 70} : Shape{3, 70, 66}));
    expect_only("batched integer gemm",
                invoke(ops::quantized_matmul, {a, b, number(DType::UInt8, 9), number(DType::UInt8, 200)},
                       {{"transpose_b", transposes}}));
  }
}

struct ConvCase {
  const char* kernel;
  Shape input;
  Shape weights;
  NamedAttributes attributes;
};

TEST_F(IntegerKernels, ConvolutionIsExactAndRoundsAsItsOpsDo) {
  const std::vector<ConvCase> cases = {
      {"integer conv", {2, 3, 30, 23}, {20, 3, 7, 7}, {{"strides", 2}, {"pads_before", 3}, {"pads_after", 2}}},
      {"integer conv", {1, 40, 9, 9}, {70, 40, 1, 1}, {{"strides", 2}}},
      {"integer conv", {1, 70, 6, 5}, {33, 70, 3, 3}, {{"pads_before", 1}, {"pads_after", 1}}},
      {"integer conv", {2, 12, 90}, {15, 4, 5}, {{"dilations", 3}, {"groups", 3}, {"pads_before", 14}}},
      {"integer conv", {1, 5, 4, 6, 7}, {5, 1, 2, 3, 2}, {{"groups", 5}, {"pads_after", 1}}},
      {"integer depthwise", {2, 37, 11, 9}, {37, 1, 3, 3}, {{"groups", 37}, {"strides", 2}, {"pads_before", 1}}},
      {"integer depthwise", {1, 64, 20, 40}, {64, 1, 5, 5}, {{"groups", 64}, {"pads_before", 2}, {"pads_after", 2}}}};
  for (const ConvCase& each : cases) {
    for (const DType dtype : kBytes) {
      SCOPED_TRACE(fmt::format("{} with {} of {}", each.input, each.weights, dtype));
      const int64_t filters = each.weights[0];
      const Var totals = invoke(ops::quantized_conv,
                                {input(any_codes(dtype, each.input)), constant(any_codes(dtype, each.weights)),
                                 number(dtype, 77), constant(any_codes(dtype, {filters}))},
                                each.attributes);
      const auto per_filter = [&](DType own, double low, double high) {
        return along_axis(constant(draw(own, {filters}, low, high)), 1, totals.rank());
      };
      const Var scaled =
          cast(totals + per_filter(DType::Int32, -999, 999), DType::Float32) * per_filter(DType::Float32, 1e-5, 1e-4);
      // Half of the sums fall on a tie, where only a true division rounds as the op does.
      const Var residual = real(input(any_codes(dtype, to_shape(totals.shape()))), 0.07, 5);
      const Var sum = real(quantized(scaled, 0.07, dtype, 100), 0.07, 100) + residual;
      const Var x = real(quantized(invoke("relu", {sum}), 0.14, dtype, 3), 0.14, 3);
      expect_only(each.kernel, quantized(x * real(quantized(invoke("sin", {x}), 0.01, dtype, 110), 0.01, 110), 0.2,
                                         DType::Int8, -4));
    }
  }
}

TEST_F(IntegerKernels, AnEpilogueRoundsNanAndInfinityAsItsOpsDo) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const DType dtype : kBytes) {
    const Var totals =
        invoke(ops::quantized_matmul, {input(any_codes(dtype, {1, 9})), constant(any_codes(dtype, {9, 4}))});
    const Var residual = input(array_of(DType::Float32, {1, 4}, {std::nan(""), kInfinity, -kInfinity, 1}));
    const Var scaled = cast(totals, DType::Float32) * constant(draw(DType::Float32, {4}, 1e-4, 1e-3));
    expect_only("integer gemm", quantized(scaled + residual, 0.3, dtype, 11));
  }
}

TEST_F(IntegerKernels, MaxPoolWorksOnTheCodes) {
  for (const DType dtype : kBytes) {
    const Var x = real(input(any_codes(dtype, {2, 70, 9, 12})), 0.3, 11);
    expect_only("pool", quantized(invoke(ops::max_pool, {x}, {{"window", 3}, {"strides", 2}, {"pads_before", 1}}), 0.3,
                                  dtype, 11));
  }
}

TEST_F(IntegerKernels, DynamicQuantizationRoundsAsItsBodyDoes) {
  for (const int64_t count : {1, 45, 40001}) {
    const Var x = input(draw(DType::Float32, {count}, count == 45 ? 1 : -3, 5));
    expect_only("quantize", invoke_all(x.builder(), ops::quantize_dynamically, {x}).front());
  }
}

TEST_F(IntegerKernels, SmallWeightsAreWidenedAsTheyAreUsed) {
  for (const int64_t rows : {1, 2, 3, 4, 7, 12, 30}) {
    SCOPED_TRACE(rows);
    const auto expect_product = [&](const Var& weights, double tolerance = 2e-4) {
      expect_only("small weights gemm",
                  matmul(input(draw(DType::Float32, {rows, weights.size(0).value()}, -1, 1)), weights), tolerance);
    };
    const auto scales = [&](const Shape& shape) { return constant(draw(DType::Float32, shape, 0.001, 0.01)); };
    for (const DType half : {DType::Float16, DType::BFloat16})
      expect_product(cast(constant(draw(half, {1101, 37}, -1, 1)), DType::Float32));
    expect_product(invoke(ops::dequantize, {constant(any_codes(DType::Int8, {75, 40})), scales({40})}));
    expect_product(invoke(ops::dequantize, {constant(any_codes(DType::UInt8, {70, 20})), scales({5, 40})},
                          {{"axis", 0}, {"block_size", 16}, {"bits", 4}}));
    for (const int bits : {2, 4, 8}) {
      for (const bool allows_int8 : {false, true}) {
        const Var zero_points = constant(draw(DType::UInt8, {45, 6}, 0, 1 << bits));
        const Var weights =
            invoke(ops::dequantize, {constant(any_codes(DType::UInt8, {45, 24 * bits})), scales({45, 6}), zero_points},
                   {{"block_size", 32}, {"bits", bits}, {"allows_int8", allows_int8}});
        expect_product(narrow(transpose_matrices(weights), 0, 0, 180), allows_int8 ? 5e-4 * (1 << bits) : 2e-4);
      }
    }
  }
}

TEST_F(IntegerKernels, ConvolutionsTakeSmallWeightsToo) {
  for (const auto& [kernel, side] : {std::pair("winograd", 30), {"implicit gemm", 4}}) {
    const Var weights =
        invoke(ops::dequantize,
               {constant(any_codes(DType::Int8, {40, 35, 3, 3})), constant(draw(DType::Float32, {40}, 1e-4, 1e-3))},
               {{"axis", 0}});
    expect_only(kernel, invoke(ops::convolution, {input(draw(DType::Float32, {1, 35, side, side}, -1, 1)), weights}),
                1e-4);
  }
}

}  // namespace
}  // namespace ndg::core::test
