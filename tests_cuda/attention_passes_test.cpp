// The passes that fuse attention for a GPU. A fake one says what it supports, and the CPU interprets the graph before
// and after them.
#include "graph/build/gradient_graph.h"
#include "graph/compiler/passes/passes.h"
#include "graph/compiler/tracer.h"
#include "graph/runtime/interpreter.h"
#include "graph/runtime/model.h"
#include "ir/retrace.h"
#include "ops/compose.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

constexpr double kLowest = -std::numeric_limits<float>::max();

class AttentionGraphs : public testing::Test {
 protected:
  Var input(const Shape& shape, DType dtype = DType::Float32) {
    inputs.emplace_back(
        random_array(dtype, shape, dtype == DType::Bool ? 0 : -1, dtype == DType::Bool ? 2 : 1, ++seed));
    return builder.input({dtype, to_dims(shape)});
  }

  Var number(double value) { return full(builder, {DType::Float32, {}}, value); }

  const Device device = Device::cuda(61);
  FakeGpu& gpu = FakeGpu::install(device);
  Builder builder;
  Values inputs;
  unsigned seed = 0;
};

class AttentionPasses : public AttentionGraphs {
 protected:
  // Returns the ops that are left of a graph, or of its gradients if there are sources.
  std::vector<std::string> after_passes(const Var& result, const Vars& sources = {}, bool gives_result = true) {
    const Shape shape = to_shape(result.shape());
    ValueIds ids;
    for (const Var& source : sources) ids.push_back(source.id());
    Graph written = builder.finish({result});
    if (!sources.empty()) {
      const ValueIds forward = written.outputs;
      written = gradient_graph(written, {.sources = ids, .fed = forward});
      if (gives_result) written.outputs.push_back(forward.front());
      inputs.emplace_back(random_array(DType::Float32, shape, -1, 1, ++seed));
    }
    Constants constants;
    const CompileOptions options{device};
    Tracer tracer(constants, options, nullptr);
    Vars traced;
    for (const Value& each : inputs) traced.push_back(tracer.input(type_of(each)));
    Graph graph = tracer.finish(retrace(tracer, written, traced, written.outputs));

    const auto interpreted = [&] { return Interpreter({Device::cpu(), false}).run(graph, inputs); };
    const Values expected = interpreted();
    for (const Pass pass :
         {match_patterns, fuse_attention_gradients, simplify_attention_operands, fuse_rotary_embeddings})
      pass(graph, {constants, options});
    const Values actual = interpreted();
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_THAT(elements_of(actual[i].dense()),
                  testing::Pointwise(testing::DoubleNear(1e-5), elements_of(expected[i].dense())));
    std::vector<std::string> names;
    for (const Node& node : graph.nodes) {
      if (!node.is_view() || node.is(ops::broadcast_to)) names.emplace_back(node.op_name());
    }
    return names;
  }

  static Var repeated(const Var& heads) {
    return reshape(broadcast_to(expand(heads, 2), {2, 2, 2, 7, 8}), {2, 4, 7, 8});
  }

  const Var queries = input({2, 4, 5, 8});
};

TEST_F(AttentionPasses, FuseTheAttentionOpWithItsGradients) {
  const Vars operands = {queries, input({2, 4, 7, 8}), input({2, 4, 7, 16}), input({2, 1, 1, 7})};
  const Var result = invoke("attention", operands, {{"nan_to_zero", true}});
  EXPECT_THAT(after_passes(result, {operands[0], operands[1], operands[2]}),
              ElementsAre("fused_attention", "fused_attention_gradient"));
}

TEST_F(AttentionPasses, FuseScalesAChoiceAndDropoutWithTheirGradients) {
  const Var keys = input({2, 4, 8, 7});
  const Var values = input({2, 4, 7, 8});
  const Var scores = select(input({5, 7}, DType::Bool), matmul(queries * 0.5, keys * 0.25) * 3, number(kLowest));
  const Var weights = select(input({2, 4, 5, 7}, DType::Bool), invoke("softmax", {scores}) * 1.25, number(0));
  EXPECT_THAT(after_passes(matmul(weights, values), {queries, keys, values}),
              testing::AllOf(Contains("fused_attention_gradient"), Not(Contains("matrix_product"))));
}

TEST_F(AttentionPasses, FuseTheGradientOfTheQueriesAlone) {
  const Var result = invoke("attention", {queries, input({2, 4, 7, 8}), input({2, 4, 7, 8})});
  EXPECT_THAT(after_passes(result, {queries}), ElementsAre("fused_attention", "fused_attention_gradient"));
}

TEST_F(AttentionPasses, FuseGradientsThatComeWithoutTheResult) {
  const Vars operands = {queries, input({2, 4, 7, 8}), input({2, 4, 7, 8})};
  EXPECT_THAT(after_passes(invoke("attention", operands, {{"nan_to_zero", true}}), operands, false),
              ElementsAre("fused_attention", "fused_attention_gradient"));
}

TEST_F(AttentionPasses, LeaveAttentionWhoseBiasIsTrained) {
  const Var bias = input({4, 5, 7});
  const Var result = invoke("attention", {queries, input({2, 4, 7, 8}), input({2, 4, 7, 8}), bias});
  EXPECT_THAT(after_passes(result, {queries, bias}), Not(Contains("fused_attention_gradient")));
}

TEST_F(AttentionPasses, LeaveWeightsThatAlsoReachTheLossAnotherWay) {
  const Var values = input({2, 4, 7, 8});
  const Var weights = invoke("softmax", {matmul(queries, input({2, 4, 8, 7}))});
  EXPECT_THAT(after_passes(matmul(weights, values) + narrow(weights, 3, 0, 1), {queries, values}),
              Not(Contains("fused_attention_gradient")));
}

TEST_F(AttentionPasses, ReadGroupedHeadsBeforeTheyAreRepeated) {
  const Var result = invoke("attention", {queries, repeated(input({2, 2, 7, 8})), repeated(input({2, 2, 7, 8}))});
  EXPECT_THAT(after_passes(result), ElementsAre("fused_attention"));
}

TEST_F(AttentionPasses, SumTheGradientsOfGroupedHeads) {
  const Var keys = input({2, 2, 7, 8});
  const Var values = input({2, 2, 7, 8});
  EXPECT_THAT(after_passes(invoke("attention", {queries, repeated(keys), repeated(values)}), {queries, keys, values}),
              ElementsAre("fused_attention", "fused_attention_gradient", "reduce_sum", "reduce_sum"));
}

TEST_F(AttentionPasses, KeepRelativePositionsApartFromAMask) {
  const Var bias = input({1, 4, 5, 7}) + input({2, 1, 1, 7});
  EXPECT_THAT(after_passes(invoke("attention", {queries, input({2, 4, 7, 8}), input({2, 4, 7, 8}), bias})),
              ElementsAre("fused_attention"));
}

TEST_F(AttentionPasses, WriteTheRotaryEmbeddingWithoutAConcatenation) {
  const Var turned = concat({invoke(ops::negate, {narrow(queries, 3, 4, 4)}), narrow(queries, 3, 0, 4)}, 3);
  EXPECT_THAT(after_passes(queries * input({1, 1, 5, 8}) + turned * input({1, 1, 5, 8})), Not(Contains("concat")));
}

class AttentionPlans : public AttentionGraphs {
 protected:
  // No host could fold the whole of such a mask in the time of a test.
  static constexpr int64_t kLength = 1 << 15;

  // Returns the kernels of two layers that share a mask.
  std::vector<std::string> kernels_under(const Var& is_seen) {
    const Var bias = select(is_seen, number(0), number(kLowest));
    Var x = input({1, 2, is_seen.size(-1).value(), 8});
    for (int layer = 0; layer < 2; ++layer) x = invoke("attention", {x, x, x, bias});
    return kernels_of(builder.finish({x}), device);
  }

  std::vector<std::string> kernels_of(Graph graph, Device on) const {
    const Model model(std::move(graph), {.device = on});
    Profile profile(on);
    model.compute(inputs, model.graph().outputs, &profile);
    std::vector<std::string> kernels;
    for (const Profile::Event& event : profile.events) {
      if (event.op != "transfer") kernels.emplace_back(event.kernel);
    }
    return kernels;
  }

  Var distances(int64_t length) { return expand(count_to(builder, length), 1) - count_to(builder, length); }
  static Var at_least(const Var& x, int64_t bound) {
    return invoke("greaterthanorequal_scalar", {x}, {{"scalar", bound}});
  }
};

TEST_F(AttentionPlans, NeedNoMaskForACausalOne) {
  EXPECT_THAT(kernels_under(at_least(distances(kLength), 0)),
              ElementsAre("causal flash attention", "causal flash attention"));
}

TEST_F(AttentionPlans, NeedNoMaskForASlidingWindow) {
  const Var behind = distances(kLength);
  EXPECT_THAT(
      kernels_under(invoke("boolean_and", {at_least(behind, 0), invoke("boolean_not", {at_least(behind, 100)})})),
      ElementsAre("windowed flash attention", "windowed flash attention"));
}

TEST_F(AttentionPlans, KeepAMaskThatIsNoBand) {
  const Var is_odd = cast(invoke("floormod", {distances(64), full(builder, {DType::Int64, {}}, 2)}), DType::Bool);
  EXPECT_THAT(kernels_under(is_odd), ElementsAre("masked flash attention", "masked flash attention"));
}

TEST_F(AttentionPlans, SummariseAPaddingMaskOnce) {
  const Var is_seen = invoke("boolean_and", {at_least(distances(64), 0), input({64}, DType::Bool)});
  EXPECT_THAT(kernels_under(is_seen),
              ElementsAre("loop", "key ranges", "masked flash attention", "masked flash attention"));
}

// ONNX's Attention widens halves in this way, and Turing has flash attention only for the halves.
TEST_F(AttentionPlans, FuseTheGradientsOfWidenedHalvesOnTuring) {
  const Device turing = Device::cuda(39);
  install_cuda_driver(turing, new FakeGpu(75));
  const Shape shape = {2, 4, 32, 64};
  ValueIds sources;
  Vars widened;
  for (int operand = 0; operand < 3; ++operand) {
    const Var half = input(shape, DType::Float16);
    sources.push_back(half.id());
    widened.push_back(cast(half, DType::Float32));
  }
  const Graph forward = builder.finish({cast(invoke("attention", widened), DType::Float16)});
  inputs.emplace_back(random_array(DType::Float16, shape, -1, 1, ++seed));
  EXPECT_THAT(kernels_of(gradient_graph(forward, {.sources = sources, .fed = forward.outputs}), turing),
              testing::AllOf(Contains("flash attention gradient"), Not(Contains("batched gemm"))));
}

}  // namespace
}  // namespace ndg::core::test
