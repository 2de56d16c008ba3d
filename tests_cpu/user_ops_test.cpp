// Users' ops through the C interface, so that the sanitizers see them.
#include <gmock/gmock.h>

#include <thread>

#include "ndgraph/ops.hpp"

namespace ndg {
namespace {

using testing::ElementsAre;

auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

class UserOps : public testing::Test {
 protected:
  UserOps() {
    load_plugin(NDGRAPH_EXAMPLE_OPS);
    load_plugin(NDGRAPH_SCALED_PLUGIN);
  }

  static std::string saved_graph() {
    Builder builder;
    const ndg_symbol x = builder.placeholder("x", NDG_FLOAT32, {{-1}});
    const Symbols scaled = builder.call(Call("scaled"), {x});
    builder.rename(builder.call(Call("leaky_gap").set_number("slope", 0.5), {scaled[0], x})[0], "y");
    const std::vector<char> bytes = builder.finish().save_bytes().read<char>();
    return {bytes.begin(), bytes.end()};
  }
};

TEST_F(UserOps, PassTheRegistrySuite) {
  for (const char* op : {"leaky_gap", "com.example.Hypot", "scaled"})
    EXPECT_THAT(check_op(op), testing::Each(testing::Pair(testing::_, "passed"))) << op;
}

TEST_F(UserOps, AreSharedByThreads) {
  const Graph graph = Graph::load_bytes(saved_graph(), {.threads = 1});
  const auto work = [&](int number) {
    const std::string name = "added_by_thread_" + std::to_string(number);
    Op(name).input("x").body([number](Trace& x) { return x[0] + number; }).declare();
    const Array x = Array::of<float>({2}, {1, -1});
    for (int turn = 0; turn < 5; ++turn) {
      EXPECT_THAT(graph.run({{"x", x}})[0].second.read<float>(), ElementsAre(4, 2));
      EXPECT_THAT(Call(name).input(x).run()[0].read<float>(), ElementsAre(number + 1, number - 1));
      EXPECT_THAT(
          Call("leaky_gap").set_number("slope", turn).input(x).input(Array::scalar(0.0F)).run()[0].read<float>(),
          ElementsAre(1, turn));
    }
  };
  std::array<std::jthread, 4> threads;
  for (int number = 0; std::jthread& thread : threads) thread = std::jthread(work, number++);
}

TEST_F(UserOps, InADamagedFileGiveAResultOrAnError) {
  const std::string saved = saved_graph();
  size_t refused = 0;
  for (size_t place = 0; place < saved.size(); ++place) {
    std::string damaged = saved;
    damaged[place] = static_cast<char>(damaged[place] + 1 + place % 2 * 127);
    try {
      Graph::load_bytes(damaged).run({{"x", Array::of<float>({2}, {1, -1})}});
    } catch (const Error& error) {
      EXPECT_NE(error.status(), NDG_INTERNAL_ERROR) << place << ": " << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, saved.size() / 10);
}

TEST_F(UserOps, RefuseWhatIsOutOfPlace) {
  const auto nothing = [](Invocation&) {};
  EXPECT_THAT([&] { Op("half").cpu(nothing).declare(); }, fails_with("either a body, or shapes and a CPU function"));
  EXPECT_THAT([] { Op("twice").inputs({"x", "x"}); },
              fails_with("twice: two of its inputs and attributes are named 'x'"));
  EXPECT_THAT([] { Op("text").input("x; int y"); }, fails_with("expected an identifier"));
  Op("confused").input("x").on(NDG_BODY, [](Invocation& call) { call.output(0); }).declare();
  EXPECT_THAT([] { Call("confused").input(Array::scalar(1)).run(); },
              fails_with("confused: the function is for kernels alone"));
  Op("silent").input("x").on(NDG_BODY, nothing).declare();
  EXPECT_THAT([] { Call("silent").input(Array::scalar(1)).run(); }, fails_with("returned no results"));
}

}  // namespace
}  // namespace ndg
