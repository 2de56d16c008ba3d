// Tracing, control flow, fusion and the interpreter.
#include "graph/compiler/fusion/fusion.h"
#include "graph/runtime/interpreter.h"
#include "ops/compose.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

using Graphs = DeviceTest;
using testing::ElementsAre;

NDArray floats(const std::vector<double>& elements) {
  return array_of(DType::Float32, {std::ssize(elements)}, elements);
}

std::vector<double> first_result(const Graph& graph, const Values& inputs, SizeBinding sizes = {}) {
  return elements_of(Interpreter({tested_device()}, sizes).run(graph, inputs).front().dense());
}

TEST_F(Graphs, AnIfRunsOneBranchAndSeesOuterValues) {
  Builder builder;
  const Var condition = builder.input({DType::Bool, {}});
  const Var x = builder.input({DType::Float32, {2}});
  const Graph graph = builder.finish(
      builder.branch(condition, [&](const Vars&) { return Vars{x * 2}; }, [&](const Vars&) { return Vars{x}; }));
  EXPECT_THAT(first_result(graph, {array_of(DType::Bool, {}, {1}), floats({1, 2})}), ElementsAre(2, 4));
  EXPECT_THAT(first_result(graph, {array_of(DType::Bool, {}, {0}), floats({1, 2})}), ElementsAre(1, 2));
}

TEST_F(Graphs, NestedWhilesCaptureThroughBothLevels) {
  Builder builder;
  const Var step = builder.input({DType::Float32, {1}});
  const auto below = [](double limit) {
    return [limit](const Vars& now) { return Vars{invoke("lessthan_scalar", {now[0]}, {{"scalar", limit}})}; };
  };
  const Vars total = builder.repeat_while({step}, below(100), [&](const Vars& outer) {
    return Vars{outer[0] +
                builder.repeat_while({step}, below(10), [&](const Vars& inner) { return Vars{inner[0] + step}; })[0]};
  });
  const Graph graph = builder.finish(total);
  EXPECT_THAT(first_result(graph, {floats({3})}), ElementsAre(111));
  EXPECT_THAT(first_result(graph, {floats({200})}), ElementsAre(200));
}

TEST_F(Graphs, OneScanServesEveryLength) {
  SizeTrace sizes;
  Builder builder;
  const Var sequence = builder.input({DType::Float32, {sizes.new_symbol(3)}});
  const Vars results = builder.scan({full(builder, {DType::Float32, {}}, 1)}, {sequence}, [](const Vars& now) {
    const Var product = now[0] * now[1];
    return Vars{product, product};
  });
  const Graph graph = builder.finish({results[1]});
  EXPECT_THAT(first_result(graph, {floats({2, 3, 4, 5})}, sizes.bind(std::array<int64_t, 1>{4}).value()),
              ElementsAre(2, 6, 24, 120));
  EXPECT_THAT(first_result(graph, {floats({})}, sizes.bind(std::array<int64_t, 1>{0}).value()), ElementsAre());
}

TEST_F(Graphs, ALoopMayNotChangeACarriedType) {
  Builder builder;
  const Var x = builder.input({DType::Float32, {2}});
  EXPECT_THAT([&] { builder.scan({x}, {x}, [](const Vars& now) { return Vars{now[1]}; }); },
              fails_with("the carried values: expected"));
}

TEST_F(Graphs, AChainOfExpressionsBecomesOneLoopThatWrapsAtEachNode) {
  Builder builder;
  const Var x = builder.input({DType::Int8, {2}});
  const Graph plain = builder.finish({sum_all(cast((x + x) / x, DType::Int32))});
  const Graph fused = fuse_expressions(plain);
  EXPECT_EQ(fused.nodes.size(), 1);
  // 100 + 100 wraps to -56, whose quotient is 0.
  for (const Graph* graph : {&plain, &fused})
    EXPECT_THAT(first_result(*graph, {array_of(DType::Int8, {2}, {100, 7})}), ElementsAre(2));
}

TEST_F(Graphs, FusionLeavesWhatIsSharedSmallerOrRandom) {
  Builder builder;
  const Var x = builder.input({DType::Float32, {3, 2}});
  const Var shared = x * 2;
  const Var smaller = builder.input({DType::Float32, {2}}) + 1;
  const Var random = invoke("dropout", {x}, {{"p", 1.0}});
  const Graph fused = fuse_expressions(builder.finish({(shared + smaller) * random, shared}));
  EXPECT_EQ(fused.nodes.size(), 4);
  EXPECT_THAT(first_result(fused, {array_of(DType::Float32, {3, 2}, {1, 2, 3, 4, 5, 6}), floats({0, 1})}),
              ElementsAre(3, 12, 21, 40, 55, 84));
}

TEST_F(Graphs, AFillKeepsItsShapeThroughAFusedReduction) {
  Builder builder;
  const Graph fused =
      fuse_expressions(builder.finish({invoke("softmax", {full(builder, {DType::Float32, {4}}, 3) * 2})}));
  EXPECT_THAT(first_result(fused, {}), ElementsAre(0.25, 0.25, 0.25, 0.25));
}

TEST_F(Graphs, ACompositeIsTracedAgainForAShapeThatFailsItsGuards) {
  const auto squeezed = [](const Shape& shape) {
    return run_one("squeeze", {random_array(DType::Int8, shape, 0, 9, 1)}).shape();
  };
  EXPECT_THAT(squeezed({2, 1, 3}), ElementsAre(2, 3));
  EXPECT_THAT(squeezed({5, 1, 4}), ElementsAre(5, 4));
  EXPECT_THAT(squeezed({1, 6, 4}), ElementsAre(6, 4));
}

}  // namespace
}  // namespace ndg::core::test
