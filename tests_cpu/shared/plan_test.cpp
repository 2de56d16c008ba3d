// Compiled graphs: their memory, and their sharing between threads.
#include <thread>

#include "graph/compiler/compiled_graph.h"
#include "graph/runtime/interpreter.h"
#include "libnd4j/threads.h"
#include "ops/compose.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

// A convolution, a pooling, a lookup, attention, a norm and a product.
Graph mixed_network() {
  Builder builder;
  const auto weights = [&](const Shape& shape) {
    return builder.constant(random_array(DType::Float32, shape, -0.3, 0.3, 1));
  };
  const Var images = builder.input({DType::Float32, {1, 16, 8, 8}});
  const Var features = invoke(
      "relu",
      {invoke("convolution", {images, weights({16, 16, 3, 3})}, {{"pads_before", 1}, {"pads_after", 1}}) + images});
  const Var pooled = invoke("average_pool", {features}, {{"window", 2}, {"strides", 2}});
  const Var tokens = take(reshape(pooled, {1, 16, 16}), builder.constant(array_of(DType::Int64, {3}, {5, 0, 9})), 1);
  const Var mixed = invoke("layer_normalization", {invoke("attention", {tokens, tokens, tokens}) + tokens});
  return builder.finish({invoke("softmax", {matmul(mixed, weights({16, 10}))})});
}

class Plans : public DeviceTest {
 protected:
  NDArray run_compiled() const { return compiled.run({images}, graph.outputs).front().dense(); }

  Graph graph = mixed_network();
  Constants constants;
  CompiledGraph compiled{graph, constants, {tested_device()}};
  NDArray images = random_array(DType::Float32, {1, 16, 8, 8}, -1, 1, 2);
};

TEST_F(Plans, AllocateNothingButTheirOutputs) {
  const NDArray expected = Interpreter({Device::cpu(), false}).run(graph, {images}).front().dense();
  for (int warm = 0; warm < 2; ++warm) EXPECT_TRUE(agree(run_compiled(), expected));
  const int64_t before = blocks_allocated();
  const NDArray result = run_compiled();
  EXPECT_EQ(blocks_allocated() - before, 1);
  EXPECT_TRUE(agree(result, expected));
}

TEST_F(Plans, AreMadeAndRunByManyThreadsAtOnce) {
  std::vector<std::vector<double>> results(16);
  {
    std::vector<std::jthread> callers;
    callers.reserve(results.size());
    for (std::vector<double>& result : results) {
      callers.emplace_back([&] {
        const ThreadLimit limit(2);
        for (int turn = 0; turn < 10; ++turn) result = elements_of(run_compiled());
      });
    }
  }
  EXPECT_THAT(results, testing::Each(elements_of(run_compiled())));
}

TEST(Arena, ReusesWhatIsDeadAndWhatMayBeOverwritten) {
  Lifetime early{1024, 0, 1};
  Lifetime residual{1024, 1, 3};
  Lifetime middle{1024, 2, 3};
  Lifetime too_soon{1024, 2, 2, &residual};
  Lifetime sum{1024, 3, 4, &residual};
  std::array all = {&early, &residual, &middle, &too_soon, &sum};
  EXPECT_EQ(assign_offsets(all), 3 * 1024);
  EXPECT_EQ(middle.offset, early.offset);
  EXPECT_NE(too_soon.offset, residual.offset);
  EXPECT_EQ(sum.offset, residual.offset);
}

}  // namespace
}  // namespace ndg::core::test
