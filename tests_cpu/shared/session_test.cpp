// What only the engine can see of a session: its plans and its allocations. Python's tests check its results.
#include <thread>

#include "graph/sessions/generation.h"
#include "ops/registry.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

constexpr int64_t kVocabulary = 32;
constexpr int64_t kHeads = 2;
constexpr int64_t kFeatures = 16;

// This is one layer of attention, whose keys and values are the embeddings of the tokens.
class Sessions : public DeviceTest {
 protected:
  Sessions() {
    const ValueId ids = input("input_ids", DType::Int64, {kAnySize, kAnySize});
    const ValueId mask = input("attention_mask", DType::Int64, {kAnySize, kAnySize});
    const auto embedded = [&] {
      return call("permute", {call("take", {weights({kVocabulary, kHeads, kFeatures}), ids})},
                  {{"axes", Axes{0, 2, 1, 3}}});
    };
    const auto cache = [&](const std::string& name) {
      const ValueId past = input("past_" + name, DType::Float32, {kAnySize, kHeads, kAnySize, kFeatures});
      return output("present_" + name, call("concat", {past, embedded()}, {{"axis", 2}}));
    };
    const ValueId bias = call("log", {call("cast", {mask}, {{"dtype", DType::Float32}})});
    const ValueId mixed = call("attention", {embedded(), cache("key"), cache("value"), bias});
    const ValueId summed = call("reduce_sum", {mixed}, {{"axes", Axes{1}}});
    output("logits", call("matrix_product", {summed, weights({kFeatures, kVocabulary})}));
    model = std::make_shared<const Model>(graph_, ModelOptions{tested_device()});
  }

  // This makes an empty plan itself, to see its number.
  static int64_t plans_made() {
    const Graph empty;
    Constants constants;
    return static_cast<int64_t>(Plan(empty, {}, {}, constants, {}).number());
  }

  std::shared_ptr<const Model> model;

 private:
  ValueId input(const std::string& name, DType dtype, const Dims& shape) {
    return graph_.inputs.emplace_back(
        graph_.add_value({.name = name, .role = ValueInfo::Role::Input, .dtype = dtype, .shape = shape}));
  }
  ValueId output(const std::string& name, ValueId id) {
    graph_.values[id].name = name;
    return graph_.outputs.emplace_back(id);
  }
  ValueId weights(const Shape& shape) {
    return graph_.add_value({.role = ValueInfo::Role::Constant,
                             .contents = random_array(DType::Float32, shape, -1, 1, graph_.values.size())});
  }
  ValueId call(std::string_view name, const ValueIds& inputs, const NamedAttributes& attributes = {}) {
    const OpDecl& op = Registry::get().at(name);
    const ValueId result = graph_.add_value({});
    graph_.nodes.push_back(
        {.inputs = inputs, .outputs = {result}, .op = &op, .attributes = Attributes(op.attribute_specs, attributes)});
    return result;
  }

  Graph graph_;
};

TEST_F(Sessions, PlanAndAllocateNothingInTheSteadyState) {
  for (const double temperature : {0.0, 0.8}) {
    const auto session = std::make_shared<Session>(model, SessionOptions{.capacity = 200});
    Generation generation(session, {{1, 2, 3}}, {}, {.max_tokens = 190, .temperature = temperature, .seed = 1});
    for (int warm = 0; warm < 5; ++warm) generation.next();
    const int64_t plans = plans_made();
    const int64_t blocks = blocks_allocated();
    while (!generation.next().empty()) continue;
    EXPECT_EQ(blocks_allocated() - blocks, 0) << "at the temperature " << temperature;
    EXPECT_EQ(plans_made(), plans + 1);
    EXPECT_EQ(session->length(), 193);
  }
}

TEST_F(Sessions, WriteIntoTheCallersArrayAndAllocateNothing) {
  Session session(model, {.capacity = 40});
  const NamedValues feeds = {{"input_ids", array_of_scalars({7}, DType::Int64, {1, 1})}};
  const NamedValues out = {{"logits", NDArray(DType::Float32, {1, 1, kVocabulary}, tested_device())}};
  for (int warm = 0; warm < 5; ++warm) session.run(feeds, {}, nullptr, out);
  const std::shared_ptr<Session> twin = session.copy();
  const int64_t blocks = blocks_allocated();
  session.run(feeds, {}, nullptr, out);
  EXPECT_EQ(blocks_allocated() - blocks, 0);
  EXPECT_TRUE(agree(out.front().second.dense(), twin->run(feeds, {}).front().second.dense()));
}

TEST_F(Sessions, ShareTheirPlans) {
  const auto generate = [&] {
    Generation generation(std::make_shared<Session>(model, SessionOptions()), {{1, 2, 3}}, {}, {.max_tokens = 6});
    while (!generation.next().empty()) continue;
  };
  generate();
  const int64_t plans = plans_made();
  generate();
  EXPECT_EQ(plans_made(), plans + 1);
}

TEST_F(Sessions, ShareAModelFromManyThreads) {
  const auto generate = [&](std::vector<int64_t>& tokens) {
    Generation generation(std::make_shared<Session>(model, SessionOptions()), {{4, 5}}, {},
                          {.max_tokens = 300, .temperature = 1, .seed = 3});
    for (auto next = generation.next(); !next.empty(); next = generation.next()) tokens.push_back(next.front());
  };
  std::vector<std::vector<int64_t>> texts(6);
  {
    std::vector<std::jthread> callers;
    callers.reserve(texts.size());
    for (std::vector<int64_t>& text : texts) callers.emplace_back(generate, std::ref(text));
  }
  std::vector<int64_t> alone;
  generate(alone);
  EXPECT_EQ(alone.size(), 300);
  EXPECT_THAT(texts, testing::Each(alone));
}

}  // namespace
}  // namespace ndg::core::test
