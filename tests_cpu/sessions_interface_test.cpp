// Tests sessions, generation and outputs that the caller owns, through the C interface and the C++ layer.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <thread>

#include "ndgraph/ndgraph.hpp"

namespace ndg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int64_t kVocabulary = 11;

// The likeliest token is the sum of all those before it, modulo the vocabulary. So 1, 2 goes on with 3, 6, 1, 2.
Graph summing_decoder() {
  Builder builder;
  const auto named = [&](const std::string& name, const Symbols& results) {
    builder.rename(results[0], name);
    return results[0];
  };
  const ndg_symbol ids = builder.placeholder("input_ids", NDG_INT64, Tokens{-1, -1});
  const ndg_symbol past = builder.placeholder("past", NDG_INT64, Tokens{-1, 1});
  const ndg_symbol sums = builder.call(Call("add"), {past, builder.call(Call("running_sum"), {ids})[0]})[0];
  const ndg_symbol next = builder.call(Call("floormod"), {sums, builder.number(Array::number(kVocabulary))})[0];
  const ndg_symbol last = builder.constant({}, Array::of<int64_t>({1}, {-1}));
  return builder.finish({named("logits", builder.call(Call("onehot").set_integer("depth", kVocabulary), {next})),
                         named("present", builder.call(Call("take").set_integer("axis", 1), {sums, last}))});
}

Session session_of(const Graph& graph, int64_t capacity = 0) {
  return Session(graph, {.state = {{"past", "present"}}, .capacity = capacity});
}

NamedArrays ids(const Tokens& tokens) { return {{"input_ids", Array::of({1, std::ssize(tokens)}, tokens)}}; }
Tokens sums_in(const Session& session) { return session.state().front().second.read<int64_t>(); }

Tokens all_of(Generation generation) {
  Tokens given;
  while (const std::optional<Tokens> tokens = generation.next())
    given.insert(given.end(), tokens->begin(), tokens->end());
  return given;
}

template <typename Action>
void expect_error(const std::string& text, const Action& action) {
  EXPECT_THAT(action, testing::ThrowsMessage<Error>(HasSubstr(text)));
}

void expect_refused(ndg_status status, const std::string& text) {
  EXPECT_EQ(status, NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr(text));
}

TEST(OwnedOutputs, GetTheResultsOfAGraphAndOfASession) {
  const Graph graph = summing_decoder();
  const Array sum = Array::of<int64_t>({1, 1}, {10});
  NamedArrays feeds = ids({1, 2});
  feeds.emplace_back("past", sum);
  const NamedArrays results = graph.run(feeds, {"present"}, {{"present", sum}});
  EXPECT_THAT(sum.read<int64_t>(), ElementsAre(13));
  EXPECT_EQ(results.front().second.share(), sum.share());
  expect_error("present", [&] { graph.run(feeds, {}, {{"present", Array::scalar(1.0F)}}); });

  const Array logits = Array::of({1, 1, kVocabulary}, std::vector<float>(kVocabulary));
  session_of(graph).run(ids({2}), {}, {{"logits", logits}});
  EXPECT_THAT(logits.read<float>(), ElementsAre(0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0));
}

TEST(SessionHandles, KeepStateAndOutliveTheirGraph) {
  Session session = session_of(summing_decoder());
  EXPECT_THAT(session.lengths(), IsEmpty());
  EXPECT_THAT(session.run(ids({1, 2})), ElementsAre(testing::Key("logits")));
  Session copy = session.copy();
  EXPECT_THAT(session.profile(ids({4})), HasSubstr("traceEvents"));
  EXPECT_THAT(sums_in(session), ElementsAre(7));
  EXPECT_EQ(session.length(), 3);

  session.reset();
  EXPECT_EQ(session.length(), 0);
  EXPECT_THAT(copy.lengths(), ElementsAre(2));
  EXPECT_THAT(copy.run(ids({5}), {"present"}).front().second.read<int64_t>(), ElementsAre(8));
  copy.truncate(0);
  EXPECT_EQ(copy.length(), 0);
}

TEST(SessionHandles, StayWholeAfterAFailedStep) {
  Session session = session_of(summing_decoder(), 3);
  session.run(ids({1, 2}));
  expect_error("capacity", [&] { session.run(ids({3, 4})); });
  expect_error("deadline", [&] { Limit(0).within([&] { session.run(ids({3})); }); });
  expect_error("trace.json", [&] { session.profile(ids({3}), {}, "trace.onnx"); });
  EXPECT_THAT(sums_in(session), ElementsAre(3));
}

TEST(GenerationHandles, StreamTokensAndOutliveTheirGraphAndSession) {
  const auto begun = [](const std::vector<Tokens>& prompts, GenerationOptions options) {
    const Graph graph = summing_decoder();
    options.session = session_of(graph);
    return Generation(graph, prompts, options);
  };
  EXPECT_THAT(all_of(begun({{1, 2}}, {.max_tokens = 4})), ElementsAre(3, 6, 1, 2));
  EXPECT_THAT(all_of(begun({{1, 2}, {2, 4}}, {.stop = {1}})), ElementsAre(3, 6, 6, 1, 1, NDG_NO_TOKEN));

  const Tokens sampled = all_of(begun({{1, 2}}, {.top_p = 1, .seed = 5}));
  EXPECT_EQ(sampled, all_of(begun({{1, 2}}, {.temperature = 1, .seed = 5})));
  EXPECT_NE(sampled, all_of(begun({{1, 2}}, {.temperature = 1, .seed = 6})));
  EXPECT_EQ(all_of(begun({{1, 2}}, {.top_k = 1})), all_of(begun({{1, 2}}, {})));
}

TEST(GenerationHandles, RefuseASessionOfAnotherGraph) {
  expect_error("another graph",
               [] { Generation(summing_decoder(), {{1}}, {.session = session_of(summing_decoder())}); });
}

TEST(Threads, TakeTurnsAtOneGeneration) {
  const Graph graph = summing_decoder();
  const auto begun = [&] { return Generation(graph, {{1, 2}}, {.max_tokens = 400, .session = session_of(graph)}); };
  const Generation shared = begun();
  std::array<Tokens, 4> shares;
  {
    std::vector<std::jthread> callers;
    callers.reserve(shares.size());
    for (Tokens& share : shares) callers.emplace_back([&] { share = all_of(shared); });
  }
  Tokens given;
  for (const Tokens& share : shares) given.insert(given.end(), share.begin(), share.end());
  EXPECT_TRUE(std::ranges::is_permutation(given, all_of(begun())));
}

class RawSession : public testing::Test {
 protected:
  void SetUp() override {
    const std::vector<char> file = summing_decoder().save_bytes().read<char>();
    ASSERT_EQ(ndg_graph_load_bytes(file.data(), file.size(), nullptr, &graph_), NDG_OK);
    ASSERT_EQ(ndg_session_create(graph_, &options_, &session_), NDG_OK);
  }
  void TearDown() override {
    ndg_graph_release(graph_);
    ndg_session_release(session_);
  }

  const char* past_ = "past";
  const char* present_ = "present";
  ndg_session_options options_{sizeof options_, &past_, &present_, 1, 0, 0};
  ndg_graph* graph_ = nullptr;
  ndg_session* session_ = nullptr;
};

TEST_F(RawSession, BadOptionsGiveAStatus) {
  ndg_session* made = nullptr;
  const auto create_with = [&](auto member, auto value) {
    ndg_session_options options = options_;
    options.*member = value;
    return ndg_session_create(graph_, &options, &made);
  };
  const char* no_name = nullptr;
  expect_refused(create_with(&ndg_session_options::size, size_t{8}), "expected a size of");
  expect_refused(create_with(&ndg_session_options::state_inputs, nullptr), "'state_inputs' is NULL");
  expect_refused(create_with(&ndg_session_options::state_outputs, &no_name), "'state_outputs' is NULL");
  expect_refused(create_with(&ndg_session_options::capacity, -1), "capacity");
  expect_refused(create_with(&ndg_session_options::cache_dtype, 99), "cache_dtype");
  expect_refused(ndg_session_create(nullptr, &options_, &made), "'graph' is NULL");
  expect_refused(ndg_session_create(graph_, &options_, nullptr), "is NULL");
  EXPECT_EQ(made, nullptr);
}

TEST_F(RawSession, BadArgumentsGiveAStatusAndTakeNoStep) {
  const std::shared_ptr<ndg_list> feeds = detail::to_list(ids({1}));
  auto* stray = reinterpret_cast<ndg_list*>(graph_);
  ndg_list* results = nullptr;
  int64_t length = -1;
  expect_refused(ndg_session_run(nullptr, feeds.get(), nullptr, 0, nullptr, &results), "'session' is NULL");
  expect_refused(ndg_session_run(session_, feeds.get(), nullptr, 1, nullptr, &results), "'outputs' is NULL");
  expect_refused(ndg_session_run(session_, feeds.get(), nullptr, 0, stray, &results), "got an ndg_graph");
  expect_refused(ndg_session_run(session_, feeds.get(), nullptr, 0, nullptr, nullptr), "is NULL");
  expect_refused(ndg_session_profile(session_, feeds.get(), nullptr, 0, nullptr, nullptr), "is NULL");
  expect_refused(ndg_graph_run_into(graph_, feeds.get(), nullptr, 0, stray, &results), "got an ndg_graph");
  expect_refused(ndg_session_length(session_, nullptr), "'length' is NULL");
  expect_refused(ndg_session_truncate(session_, -1), "-1");
  expect_refused(ndg_session_reset(reinterpret_cast<ndg_session*>(graph_)), "expected an ndg_session");
  EXPECT_EQ(results, nullptr);
  ASSERT_EQ(ndg_session_length(session_, &length), NDG_OK);
  EXPECT_EQ(length, 0);

  ndg_session_release(session_);
  expect_refused(ndg_session_state(session_, &results), "released");
}

TEST_F(RawSession, AGenerationChecksItsArgumentsBeforeAStep) {
  const std::array<int64_t, 2> prompt = {1, 2};
  const size_t length = prompt.size();
  const size_t endless = SIZE_MAX;
  ndg_generation* generation = nullptr;
  const auto create = [&](const int64_t* tokens, const size_t* lengths, size_t count,
                          const ndg_generation_options* options = nullptr) {
    return ndg_generation_create(graph_, session_, tokens, lengths, count, 1, nullptr, options, &generation);
  };
  ndg_generation_options options{};
  expect_refused(create(nullptr, &length, 1), "'tokens' is NULL");
  expect_refused(create(prompt.data(), nullptr, 1), "'lengths' is NULL");
  expect_refused(create(prompt.data(), &endless, 1), "'lengths'");
  expect_refused(create(nullptr, nullptr, 0), "prompt");
  expect_refused(create(prompt.data(), &length, 1, &options), "expected a size of");
  options.size = sizeof options;
  options.stop_count = 1;
  expect_refused(create(prompt.data(), &length, 1, &options), "'stop' is NULL");
  EXPECT_EQ(generation, nullptr);

  ASSERT_EQ(create(prompt.data(), &length, 1), NDG_OK);
  int64_t token = 0;
  int32_t has_tokens = 0;
  expect_refused(ndg_generation_next(generation, &token, 2, &has_tokens), "'count': expected 1");
  expect_refused(ndg_generation_next(generation, nullptr, 1, &has_tokens), "'tokens' is NULL");
  expect_refused(ndg_generation_next(generation, &token, 1, nullptr), "'has_tokens' is NULL");
  for (const auto& expected : std::vector<std::pair<int32_t, int64_t>>{{1, 3}, {0, NDG_NO_TOKEN}, {0, NDG_NO_TOKEN}}) {
    EXPECT_EQ(ndg_generation_next(generation, &token, 1, &has_tokens), NDG_OK);
    EXPECT_EQ(std::pair(has_tokens, token), expected);
  }
  ndg_generation_release(generation);
  expect_refused(ndg_generation_next(generation, &token, 1, &has_tokens), "released");
}

}  // namespace
}  // namespace ndg
