// Each entry of a device's table of kernels, each fused kernel, and each pass, alone and against the interpreter.
#include <numbers>

#include "graph/compiler/compiled_graph.h"
#include "graph/compiler/passes/passes.h"
#include "graph/compiler/steps/range_gathers.h"
#include "graph/eager/composites.h"
#include "graph/eager/kernels.h"
#include "graph/runtime/interpreter.h"
#include "libnd4j/cuda_driver.h"
#include "ops/compose.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

class Backends : public DeviceTest {
 protected:
  bool is_gpu_before(int architecture) const {
    return device.is_cuda() && cuda_driver(device).architecture() < architecture;
  }

  const Device device = tested_device();
  const Backend& backend = backend_for(device);
};

NDArray interpreted(const Graph& graph, const Values& inputs) {
  return Interpreter({Device::cpu(), false}).run(graph, inputs).front().dense();
}

Call call_of(const SampleCall& sample) {
  InputTypes types;
  for (const Value& input : sample.inputs)
    types.push_back(input.is_present() ? std::optional(type_of(input)) : std::nullopt);
  return {*sample.op, types, Attributes(sample.op->attribute_specs, sample.attributes)};
}

// Returns how many entries took the call. The oracle is the CPU's float64 kernel, which is none of the float32 ones.
int check_each_entry(const Backend& backend, Device device, const SampleCall& sample) {
  SampleCall wide = sample;
  for (Value& input : wide.inputs) input = copy_of(input, DType::Float64, Device::cpu());
  const NDArray expected = copy_of(wide.run({Device::cpu()}).front().dense(), DType::Float32, Device::cpu());
  const Call call = call_of(sample);
  const CompileOptions options{device};
  int count = 0;
  for (const KernelEntry& entry : backend.kernels().entries(*sample.op)) {
    if (!entry.takes({call, options})) continue;
    for (const Layout layout : kLayouts) {
      const Values inputs = sample.in_layout(layout).inputs;
      const Axes order = std::get<KernelBody>(sample.op->body).keeps_layout
                             ? memory_order(inputs[0].shape(), inputs[0].dense().strides())
                             : all_axes(expected.rank());
      const NDArray result(DType::Float32, expected.shape(), device, order);
      run_from_table(call, inputs, {result}, order, device, &entry);
      EXPECT_TRUE(agree(result, expected)) << fmt::format("entry {} of {}, in {}", count, sample.op->name, layout);
    }
    ++count;
  }
  return count;
}

TEST_F(Backends, EachEntryOfAnOpGivesTheSameResult) {
  for (const ops::Handle handle : {ops::matrix_product, ops::convolution, ops::max_pool, ops::average_pool}) {
    const OpDecl& op = declaration_of(handle);
    std::vector<Sample> samples = op.samples;
    if (handle == ops::convolution)
      samples.push_back({{SampleInput{{2, 6, 9, 8}}, SampleInput{{6, 1, 3, 3}}}, {{"groups", 6}, {"pads_before", 1}}});
    int max_taken = 0;
    for (const Sample& sample : samples)
      max_taken = std::max(max_taken, check_each_entry(backend, device, make_call(op, sample)));
    EXPECT_EQ(max_taken, std::ssize(backend.kernels().entries(op))) << op.name;
  }
}

TEST_F(Backends, HaveAKernelForEveryCallOfEveryCoreKernelOp) {
  for (const std::deque<OpDecl>* list : {&Registry::get().all(), &Registry::get().internal()}) {
    for (const OpDecl& op : *list) {
      const auto* kernel = std::get_if<KernelBody>(&op.body);
      if (kernel == nullptr || kernel->run) continue;
      EXPECT_THAT(backend.kernels().entries(op), testing::Contains(testing::Field(&KernelEntry::supports, nullptr)))
          << op.name;
    }
  }
}

// A GPU fuses most only under a lower precision, whose rounding the tolerance allows for.
TEST_F(Backends, FusedKernelsGiveWhatTheirOpsBodiesDo) {
  const bool has_halves = backend.capabilities({device, Precision::Float16}).float32_storage == DType::Float16;
  for (const OpDecl& op : Registry::get().internal()) {
    if (!std::holds_alternative<CompositeBody>(op.body)) continue;
    ASSERT_FALSE(op.samples.empty()) << op.name;
    int supported = 0;
    for (const Sample& declared : op.samples) {
      const SampleCall sample = make_call(op, declared);
      const Call call = call_of(sample);
      const CompileOptions options{device, has_halves ? Precision::Float16 : Precision::Float32};
      if (!backend.supports({call, options})) continue;
      ++supported;
      Values inputs;
      std::ranges::copy_if(sample.inputs, std::back_inserter(inputs), &Value::is_present);
      const Graph graph = graph_of_one_node(call);
      Constants constants;
      Profile profile(device);
      const NDArray result =
          CompiledGraph(graph, constants, options).run(inputs, graph.outputs, &profile).front().dense();
      EXPECT_THAT(profile.events, testing::Contains(testing::Field(&Profile::Event::op, op.name)));
      EXPECT_THAT(elements_of(result), testing::Pointwise(testing::DoubleNear(has_halves ? 3e-2 : 1e-4),
                                                          elements_of(interpreted(graph, inputs))))
          << op.name << ", sample " << &declared - op.samples.data();
    }
    if (is_gpu_before(90)) continue;  // It lacks some of the kernels.
    EXPECT_EQ(supported > 0, !backend.kernels().entries(op).empty()) << op.name;
  }
}

class Passes : public Backends {
 protected:
  Var input(const Shape& shape) {
    inputs.emplace_back(random_array(DType::Float32, shape, -1, 1, ++seed));
    return builder.input({DType::Float32, to_dims(shape)});
  }
  Var weights(const Shape& shape) { return builder.constant(random_array(DType::Float32, shape, -1, 1, ++seed)); }

  // Runs the passes, checks that the interpreter finds the same result, and returns the ops that are left.
  std::vector<std::string> after(std::initializer_list<Pass> passes, const Var& result) {
    Graph graph = builder.finish({result});
    const NDArray expected = interpreted(graph, inputs);
    Constants constants;
    const CompileOptions options{device, has_own_memory(device) ? Precision::Float16 : Precision::Float32};
    for (const Pass pass : passes) pass(graph, {constants, options});
    EXPECT_TRUE(agree(interpreted(graph, inputs), expected));
    std::vector<std::string> names;
    names.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) names.emplace_back(node.op_name());
    return names;
  }

  Builder builder;
  Values inputs;
  unsigned seed = 0;
};

using testing::ElementsAre;

TEST_F(Passes, FindGelu) {
  const Var x = input({4, 9});
  EXPECT_THAT(after({match_patterns}, x * (invoke("erf", {x * (1 / std::numbers::sqrt2)}) + 1) * 0.5),
              ElementsAre("gelu_erf"));
}

TEST_F(Passes, FindRmsNorm) {
  const Var x = input({4, 9});
  const Var spread = reduce("reduce_mean", x * x, {1}, true) + 1e-5;
  EXPECT_THAT(after({match_patterns}, x * invoke("rsqrt", {spread}) * weights({9})), ElementsAre("rms_normalization"));
}

TEST_F(Passes, FindMaskedAttention) {
  if (is_gpu_before(80)) GTEST_SKIP() << "flash attention needs Ampere";
  const Var scores = matmul(input({2, 5, 16}), input({2, 16, 7})) * 0.25;
  const Var result = matmul(invoke("softmax", {scores + input({5, 7})}), input({2, 7, 8}));
  EXPECT_THAT(after({match_patterns}, result), ElementsAre("fused_attention"));
}

TEST_F(Passes, FuseAnEpilogueThroughAView) {
  const Var totals = matmul(input({6, 24}), weights({24, 16})) * weights({16}) + weights({16});
  const Var moved = permute(reshape(totals, {2, 3, 16}), {0, 2, 1});
  EXPECT_THAT(after({fuse_epilogues}, invoke("relu", {moved + input({2, 16, 3})})), ElementsAre("fused_matmul"));
}

TEST_F(Passes, FuseAConvolutionsEpilogue) {
  const Var totals = invoke("convolution", {input({2, 8, 6, 7}), weights({16, 8, 3, 3})});
  EXPECT_THAT(after({fuse_epilogues}, invoke("relu", {totals + weights({16, 1, 1})})), ElementsAre("fused_conv"));
}

TEST_F(Passes, FuseQkvProjections) {
  const Var x = input({5, 16});
  const Var result = matmul(x, weights({16, 8})) * (matmul(x, weights({16, 8})) + weights({8}));
  EXPECT_THAT(after({fuse_epilogues, fuse_qkv_projections}, result), testing::Contains("fused_matmul").Times(1));
}

TEST_F(Passes, FuseNormsAndInterpolationsOnlyWhereTheBackEndHasKernels) {
  const auto resized = [&](const Var& x, int64_t axis) {
    const Var indices = builder.constant(random_array(DType::Int64, {7, 2}, 0, 5, ++seed));
    return invoke("weighted_take", {x, indices, weights({7, 2})}, {{"axis", axis}});
  };
  const Var result = invoke("layer_normalization", {resized(resized(input({2, 5, 6}), 2), 1)});
  const std::vector<std::string> names = after({fuse_norms, fuse_interpolations}, result);
  for (const ops::Handle handle : {ops::fused_norm, ops::fused_interpolation}) {
    const OpDecl& op = declaration_of(handle);
    EXPECT_EQ(std::ranges::count(names, op.name), backend.kernels().entries(op).empty() ? 0 : 1) << op.name;
  }
}

TEST_F(Passes, HoistAViewFromBetweenTwoLoopsAndFuseThose) {
  const Var x = input({4, 6});
  const Var y = input({6, 4});
  const Var first = invoke("tanh", {x});
  const Var result = invoke("sin", {first + transpose_matrices(y)}) * first;
  EXPECT_THAT(after({hoist_views, fuse_loops_widely}, result), ElementsAre("permute", "fused expression"));
}

// Each case has the first row and the count of rows, and then the first column, the count and the step of the columns.
class RangeGathers : public Passes, public testing::WithParamInterface<std::pair<std::array<int64_t, 5>, bool>> {};

TEST_P(RangeGathers, AreViewsOnlyWhereTheyRunThroughTheArrayInOrder) {
  const auto [first_row, rows, first_column, columns, step] = GetParam().first;
  const auto coordinates = [&](int64_t first, int64_t count, int64_t by, const Dims& shape) {
    const Var range = count_to(builder, count) * size_value(builder, by) + size_value(builder, first);
    return expand(broadcast_to(reshape(range, shape), {rows, 2, columns}), -1);
  };
  const Var indices =
      concat({coordinates(first_row, rows, 1, {rows, 1, 1}), coordinates(first_column, columns, step, {columns})}, -1);
  const std::vector<std::string> names = after({view_range_gathers}, invoke("gather_nd", {input({4, 6, 3}), indices}));
  EXPECT_EQ(std::ranges::count(names, "take") == 0, GetParam().second);
}

INSTANTIATE_TEST_SUITE_P(Passes, RangeGathers,
                         testing::ValuesIn(std::vector<RangeGathers::ParamType>{{{0, 4, 0, 6, 1}, true},
                                                                                {{1, 2, 0, 6, 1}, true},
                                                                                {{2, 1, 1, 4, 1}, true},
                                                                                {{3, 1, 2, 5, 0}, true},
                                                                                {{0, 4, 0, 5, 1}, false},
                                                                                {{0, 4, 0, 3, 2}, false},
                                                                                {{0, 4, 5, 6, -1}, false},
                                                                                {{-2, 4, 0, 6, 1}, false},
                                                                                {{0, 4, -1, 6, 1}, false}}));

TEST_F(Passes, LeaveAGatherWhoseRangeIsTooLongToFail) {
  Graph graph = builder.finish({take(input({4}), count_to(builder, 5), 0)});
  Constants constants;
  view_range_gathers(graph, {constants, {device}});
  EXPECT_TRUE(graph.nodes.back().is(ops::take));
}

}  // namespace

}  // namespace ndg::core::test
