// Compiled graphs: their memory, and their sharing between threads.
#include <cstring>
#include <latch>
#include <thread>

#include "graph/compiler/compiled_graph.h"
#include "graph/compiler/plan/arena.h"
#include "graph/compiler/plan/plan_cache.h"
#include "graph/runtime/interpreter.h"
#include "libnd4j/threads.h"
#include "ops/compose.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

// The network has a convolution, a pool, a gather, attention, a norm and a matmul.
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

// Returns how many plans are made when each of some keys is asked for twice, in rounds.
int plans_made_for(int64_t keys, int64_t bytes_of_each) {
  Builder builder;
  const Graph graph = builder.finish({builder.input({DType::Float32, {4}}) + 1});
  const std::vector<PlanInput> inputs = plan_inputs({NDArray(DType::Float32, {4})});
  Constants constants;
  std::vector<NDArray> own_constants;
  const auto make = [&] {
    ArrayAccess::write(own_constants.emplace_back(DType::UInt8, Shape{bytes_of_each}));
    return std::make_shared<const Plan>(graph, SizeBinding(), inputs, constants, CompileOptions{Device::cpu()});
  };
  PlanCache cache;
  for (int64_t i = 0; i < 2 * keys; ++i)
    cache.run({i % keys}, Device::cpu(), make, [](const Plan&) { return Values(); });
  return static_cast<int>(own_constants.size());
}

TEST(PlanCaches, KeepManySmallPlansAndFewLargeOnes) {
  EXPECT_EQ(plans_made_for(200, 1), 200);
  EXPECT_EQ(plans_made_for(300, 1), 600);
  EXPECT_EQ(plans_made_for(8, 8 << 20), 8);
  EXPECT_EQ(plans_made_for(9, 8 << 20), 18);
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

// Planning reads the weights that its kernels use, so one whose contents wait holds a thread in the middle of that.
TEST_F(Plans, RunFromTheCacheWhileAnotherThreadPlansANewShape) {
  std::latch is_planning(1);
  std::latch may_go_on(1);
  const NDArray slow(DType::Float32, {16, 16});
  slow.buffer()->set_lazy_contents([&](std::byte* memory) {
    is_planning.count_down();
    may_go_on.wait();
    std::memset(memory, 0, 16 * 16 * sizeof(float));
  });
  // Only a lookup of some rows has a kernel that reads the table.
  Graph source;
  const OpDecl& take = declaration_of(ops::take);
  source.inputs = {source.add_value({.role = ValueInfo::Role::Input})};
  const ValueId table = source.add_value({.role = ValueInfo::Role::Constant, .contents = slow});
  source.outputs = {source.add_value({})};
  source.nodes.push_back({.inputs = {table, source.inputs[0]},
                          .outputs = source.outputs,
                          .op = &take,
                          .attributes = Attributes(take.attribute_specs)});
  const CompiledGraph lookups(source, constants, {Device::cpu()});
  const auto look_up = [&](int64_t rows) {
    return lookups.run({random_array(DType::Int64, {rows}, 0, 16, 1)}, source.outputs).front().shape();
  };

  look_up(0);
  std::jthread planner([&] { EXPECT_EQ(look_up(3), (Shape{3, 16})); });
  is_planning.wait();
  EXPECT_EQ(look_up(0), (Shape{0, 16}));
  may_go_on.count_down();
}

TEST(LruCache, EvictsTheLeastRecentlyUsedByCost) {
  LruCache<std::string, int> cache(4);
  for (const char* key : {"a", "b", "c"}) cache.add(key, std::make_shared<int>(1));
  cache.find("a");
  cache.add("d", std::make_shared<int>(2), 2);
  EXPECT_EQ(cache.find("b"), nullptr);
  for (const char* key : {"a", "c", "d"}) EXPECT_NE(cache.find(key), nullptr) << key;
  cache.clear(cache.find("c").get());
  EXPECT_EQ(cache.find("a"), nullptr);
  EXPECT_NE(cache.find("c"), nullptr);
}

TEST(LruCache, KeepsABoundedNumberOfItemsForOneKey) {
  LruCache<int, int> cache(100, 2);
  const auto is = [](int wanted) { return [wanted](int item) { return item == wanted; }; };
  for (const int item : {1, 2, 1, 3}) cache.find_or_make(0, is(item), [&] { return std::make_shared<int>(item); });
  EXPECT_EQ(cache.find(0, is(2)), nullptr);
  EXPECT_NE(cache.find(0, is(1)), nullptr);
  EXPECT_NE(cache.find(0, is(3)), nullptr);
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
