// Tests the C interface and the C++ layer over it, through the shared library.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "ndgraph/ndgraph.hpp"

extern "C" int add_in_c99(const float* x, const float* y, int64_t count, float* sum);
extern "C" int list_inputs_in_c99(const char* path, FILE* out);

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

constexpr const char* kExample = NDGRAPH_EXAMPLES "/moons.fb";

TEST(CInterface, WorksFromC99) {
  std::array<float, 2> sum{};
  ASSERT_EQ(add_in_c99(std::array{1.0F, 2.0F}.data(), std::array{10.0F, 20.0F}.data(), 2, sum.data()), NDG_OK);
  EXPECT_THAT(sum, ElementsAre(11, 22));
  EXPECT_EQ(ndg_abi_version(), NDG_ABI_VERSION);
}

TEST(CInterface, NullAndBadArgumentsGiveAStatus) {
  ndg_value* value = nullptr;
  ndg_graph* graph = nullptr;
  ndg_list* list = nullptr;
  ndg_call* call = nullptr;
  ndg_array_info info{};
  EXPECT_EQ(ndg_graph_run(nullptr, nullptr, nullptr, 0, &list), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("'graph' is NULL"));
  EXPECT_EQ(ndg_graph_load(kExample, nullptr, nullptr), NDG_INVALID_ARGUMENT);
  EXPECT_EQ(ndg_graph_load("no such file", nullptr, &graph), NDG_BAD_FILE);
  EXPECT_EQ(ndg_call_create("no_such_op", &call), NDG_UNSUPPORTED);
  EXPECT_EQ(ndg_array_create(99, 0, nullptr, &info, &value), NDG_INVALID_ARGUMENT);
  EXPECT_EQ(ndg_array_create(NDG_INT8, 2, nullptr, &info, &value), NDG_INVALID_ARGUMENT);
  EXPECT_EQ(ndg_array_borrow(&info, &info, nullptr, nullptr, &value), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("expected a size"));
  EXPECT_TRUE(value == nullptr && graph == nullptr && list == nullptr && call == nullptr);
  ndg_value_release(nullptr);
}

TEST(CInterface, ANullNameOfAnOpsParameterGivesAStatus) {
  ndg_op* op = nullptr;
  ASSERT_EQ(ndg_op_create("unnamed_parameters", "Nothing.", &op), NDG_OK);
  EXPECT_EQ(ndg_op_add_input(op, nullptr, "numeric", "one"), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("'name' is NULL"));
  EXPECT_EQ(ndg_op_add_attribute(op, nullptr, "int", nullptr, 1), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("'name' is NULL"));
  ndg_op_release(op);
}

TEST(CInterface, AHandleThatIsReleasedOrOfAnotherTypeGivesAStatus) {
  ndg_list* released = nullptr;
  ndg_list* list = nullptr;
  ASSERT_EQ(ndg_list_create(&released), NDG_OK);
  ndg_list_release(released);
  ASSERT_EQ(ndg_list_create(&list), NDG_OK);  // The new list reuses the slot.
  const ndg::Array one = ndg::Array::scalar(1);
  ndg_list_release(released);
  ndg_graph_release(reinterpret_cast<ndg_graph*>(list));
  EXPECT_EQ(ndg_list_append(list, "one", one.handle()), NDG_OK);

  for (ndg_list* stray : {released, reinterpret_cast<ndg_list*>(&list)}) {
    EXPECT_EQ(ndg_list_append(stray, "one", one.handle()), NDG_INVALID_ARGUMENT);
    EXPECT_THAT(ndg_last_error(), HasSubstr("'list': expected an ndg_list, got a handle that is released"));
    EXPECT_EQ(ndg_list_size(stray), 0);
  }
  EXPECT_EQ(ndg_trainer_end_epoch(reinterpret_cast<ndg_trainer*>(list)), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("'trainer': expected an ndg_trainer, got an ndg_list"));
  EXPECT_EQ(ndg_list_size(list), 1);
  ndg_list_release(list);
}

TEST(Threads, MakeAndReleaseHandlesAndShareAGraph) {
  const ndg::Graph graph = ndg::Graph::load(kExample);
  const auto scores = [&](int caller) {
    const ndg::Array point = ndg::Array::of<float>({1, 2}, {static_cast<float>(caller) / 8, 0.25F});
    return graph.run({{"points", point}}, {"probabilities"}).front().second;
  };
  std::vector<std::vector<ndg::Array>> results(16);
  {
    std::vector<std::jthread> callers;
    callers.reserve(results.size());
    for (int caller = 0; caller < std::ssize(results); ++caller) {
      callers.emplace_back([&, caller] {
        for (int turn = 0; turn < 300; ++turn) results[caller].push_back(scores(caller));
      });
    }
  }
  for (int caller = 0; caller < std::ssize(results); ++caller) {
    const std::vector<float> serial = scores(caller).read<float>();
    for (const ndg::Array& result : results[caller]) ASSERT_EQ(result.read<float>(), serial);
  }
}

TEST(Threads, PlanNewShapesWhileAnotherTrimsTheCaches) {
  const ndg::Graph graph = ndg::Graph::load(kExample);
  const auto last_scores = [&](int64_t rows) {
    const ndg::Array batch = ndg::Array::of({rows, 2}, std::vector<float>(2 * rows, 0.25F));
    const ndg::Array scores = graph.run({{"points", batch}}, {"probabilities"}).front().second;
    return ndg::Call("softmax").input(scores).run()[0].read<float>().back();
  };
  const float expected = last_scores(1);
  const std::jthread trimmer([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      EXPECT_EQ(ndg_memory_trim("cpu"), NDG_OK);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int64_t rows = 1; rows <= 60; ++rows) EXPECT_NEAR(last_scores(rows), expected, 1e-6);
    });
  }
}

TEST(CInterface, BorrowedMemoryIsReleasedOnceAfterItsLastView) {
  std::array<int32_t, 3> memory = {1, 2, 3};
  int releases = 0;
  const auto release = [](void* count) { ++*static_cast<int*>(count); };
  ndg_array_info info{.size = sizeof info,
                      .dtype = NDG_INT32,
                      .cuda_card = -1,
                      .read_only = 0,
                      .rank = 1,
                      .shape = {3},
                      .strides = {-1}};
  std::optional view = ndg::Call("identity")
                           .input(ndg::Array::from(ndg_array_borrow, &info, &memory[2], release, &releases))
                           .run()
                           .front();
  memory[0] = 7;
  EXPECT_THAT(view->read<int32_t>(), ElementsAre(3, 2, 7));
  EXPECT_EQ(releases, 0);
  view.reset();
  EXPECT_EQ(releases, 1);

  info.rank = -1;
  EXPECT_THROW(ndg::Array::from(ndg_array_borrow, &info, memory.data(), release, &releases), ndg::Error);
  EXPECT_EQ(releases, 2);
}

TEST(CInterface, TakesLoadOptionsThatEndBeforeThePrecision) {
  ndg_load_options options{};
  options.size = offsetof(ndg_load_options, precision);
  options.precision = "not to be read";
  ndg_graph* graph = nullptr;
  EXPECT_EQ(ndg_graph_load(kExample, &options, &graph), NDG_OK) << ndg_last_error();
  ndg_graph_release(graph);
}

TEST(CInterface, ListsTheTableOfDTypes) {
  const std::vector<ndg_dtype_info> table = ndg::all_dtypes();
  ASSERT_THAT(table, testing::Contains(testing::Field(&ndg_dtype_info::dtype, NDG_UTF8)));
  for (const ndg_dtype_info& each : table) EXPECT_STREQ(each.name, ndg_dtype_name(each.dtype));
  EXPECT_EQ(ndg_dtype_at(table.size()), 0);

  const auto traits = [](ndg_dtype dtype) {
    const ndg_dtype_info info = ndg::dtype_info(dtype);
    return std::array{info.kind, info.bits, info.dlpack_code};
  };
  EXPECT_THAT(traits(NDG_BOOL), ElementsAre(NDG_KIND_BOOL, 8, 6));
  EXPECT_THAT(traits(NDG_INT64), ElementsAre(NDG_KIND_SIGNED_INTEGER, 64, 0));
  EXPECT_THAT(traits(NDG_UINT8), ElementsAre(NDG_KIND_UNSIGNED_INTEGER, 8, 1));
  EXPECT_THAT(traits(NDG_BFLOAT16), ElementsAre(NDG_KIND_FLOATING, 16, 4));
  EXPECT_THAT(traits(NDG_UTF8), ElementsAre(NDG_KIND_TEXT, 0, -1));

  ndg_dtype_info info{};
  info.size = sizeof info;
  EXPECT_EQ(ndg_dtype_describe(99, &info), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("99 is not the number of a dtype"));
  info.size = offsetof(ndg_dtype_info, dlpack_code);
  EXPECT_EQ(ndg_dtype_describe(NDG_BOOL, &info), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("'info': expected a size of"));
}

TEST(GraphValues, AreListedFromC99) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  ASSERT_EQ(list_inputs_in_c99(kExample, file.get()), NDG_OK) << ndg_last_error();
  ASSERT_EQ(std::fseek(file.get(), 0, SEEK_SET), 0);
  std::string text(100, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  EXPECT_EQ(text, "points: float32 points_dim0 2\n");
}

std::vector<std::string> names_in(const ndg::Graph& graph, ndg_value_group group) {
  std::vector<std::string> names;
  std::ranges::transform(graph.values(group), std::back_inserter(names), &ndg::ValueInfo::name);
  return names;
}

TEST(GraphValues, AreGroupedByRole) {
  ndg::Builder builder;
  const ndg::Array pair = ndg::Array::of<float>({2}, {1, 2});
  const ndg_symbol x = builder.placeholder("x", NDG_FLOAT32, std::vector<int64_t>{-1, 2});
  const ndg_symbol scaled = builder.call(ndg::Call("multiply"), {x, builder.variable("scale", pair)})[0];
  const ndg_symbol y = builder.call(ndg::Call("add"), {scaled, builder.constant("shift", pair)})[0];
  const ndg_symbol loss = builder.call(ndg::Call("reduce_sum"), {y})[0];
  builder.rename(y, "y");
  builder.rename(loss, "loss");
  const ndg::Graph graph = builder.finish({y}, {loss});

  EXPECT_THAT(names_in(graph, NDG_GRAPH_INPUTS), ElementsAre("x"));
  EXPECT_THAT(names_in(graph, NDG_GRAPH_OPTIONAL_INPUTS), IsEmpty());
  EXPECT_THAT(names_in(graph, NDG_GRAPH_OUTPUTS), ElementsAre("y"));
  EXPECT_THAT(names_in(graph, NDG_GRAPH_LOSSES), ElementsAre("loss"));
  EXPECT_THAT(names_in(graph, NDG_GRAPH_TRAINABLES), ElementsAre("scale"));
  EXPECT_THAT(names_in(graph, NDG_GRAPH_CONSTANTS), ElementsAre("shift"));
  EXPECT_THAT(graph.values(NDG_GRAPH_TRAINABLES).at(0).shape, Optional(ElementsAre(2)));
  EXPECT_EQ(graph.file_use(), 0);
}

TEST(GraphValues, ASymbolHasFixedSizesVaryingSizesOrNoKnownRank) {
  ndg::Builder builder;
  const ndg::ValueInfo rows = builder.info(builder.placeholder("rows", NDG_INT8, std::vector<int64_t>{3, -1}));
  EXPECT_EQ(rows.name, "rows");
  EXPECT_EQ(rows.kind, NDG_TENSOR);
  EXPECT_EQ(rows.dtype, NDG_INT8);
  EXPECT_THAT(rows.shape, Optional(ElementsAre(3, -1)));
  EXPECT_THAT(rows.size_names, ElementsAre("", "rows_dim1"));
  EXPECT_THAT(builder.info(builder.placeholder("scalar", NDG_BOOL, std::vector<int64_t>())).shape, Optional(IsEmpty()));
  EXPECT_EQ(builder.info(builder.placeholder("any", NDG_FLOAT64, std::nullopt)).shape, std::nullopt);
  EXPECT_THROW(builder.info(99), ndg::Error);
}

TEST(GraphValues, AnOnnxModelNamesItsSizesAndMayHaveOptionalInputs) {
  // The model is y = x + bias, where x is float32["batch", 2] and bias is both an input and an initializer of shape
  // [2].
  using namespace std::string_view_literals;
  const ndg::Graph graph = ndg::Graph::load_bytes(
      "\010\007\072\137\012\021\012\001x\012\004bias\022\001y\042\003Add\022\001g\052"
      "\024\010\002\020\001B\004biasJ\010\000\000\000\000\000\000\000\000Z\030\012\001x\022"
      "\023\012\021\010\001\022\015\012\007\022\005batch\012\002\010\002Z\022\012\004bia"
      "s\022\012\012\010\010\001\022\004\012\002\010\002b\003\012\001yB\004\012\000\020\015"sv);
  EXPECT_THAT(names_in(graph, NDG_GRAPH_INPUTS), ElementsAre("x"));
  EXPECT_THAT(graph.inputs().at(0).shape, Optional(ElementsAre(-1, 2)));
  EXPECT_THAT(graph.inputs().at(0).size_names, ElementsAre("batch", ""));
  EXPECT_THAT(names_in(graph, NDG_GRAPH_OPTIONAL_INPUTS), ElementsAre("bias"));
  EXPECT_THAT(graph.values(NDG_GRAPH_OPTIONAL_INPUTS).at(0).shape, Optional(ElementsAre(2)));
}

TEST(GraphValues, BadArgumentsGiveAStatusAndWriteNothing) {
  ndg_graph* graph = nullptr;
  ASSERT_EQ(ndg_graph_load(kExample, nullptr, &graph), NDG_OK);
  ndg_value_info info{};
  size_t count = 0;
  const auto refusal = [](ndg_status status) {
    EXPECT_EQ(status, NDG_INVALID_ARGUMENT);
    return std::string(ndg_last_error());
  };
  info.size = offsetof(ndg_value_info, size_names);
  EXPECT_THAT(refusal(ndg_graph_value_info(graph, NDG_GRAPH_INPUTS, 0, &info)),
              HasSubstr("'info': expected a size of"));
  info.size = sizeof info;
  EXPECT_THAT(refusal(ndg_graph_value_info(graph, NDG_GRAPH_INPUTS, 1, &info)),
              HasSubstr("'index': expected less than 1, got 1"));
  EXPECT_THAT(refusal(ndg_graph_value_count(graph, 0, &count)), HasSubstr("'group': expected 1 to 6, got 0"));
  EXPECT_THAT(refusal(ndg_graph_value_count(graph, NDG_GRAPH_INPUTS, nullptr)), HasSubstr("'count' is NULL"));
  EXPECT_THAT(refusal(ndg_graph_value_info(graph, NDG_GRAPH_INPUTS, 0, nullptr)), HasSubstr("'info' is NULL"));
  EXPECT_THAT(refusal(ndg_builder_value_info(reinterpret_cast<ndg_builder*>(graph), 0, &info)),
              HasSubstr("'builder': expected an ndg_builder, got an ndg_graph"));
  ndg_graph_release(graph);
  EXPECT_THAT(refusal(ndg_graph_value_info(graph, NDG_GRAPH_INPUTS, 0, &info)),
              HasSubstr("'graph': expected an ndg_graph, got a handle that is released"));
  EXPECT_EQ(info.name, nullptr);
  EXPECT_EQ(count, 0);
}

TEST(CppLayer, RunsAGraph) {
  const ndg::Array points = ndg::Array::copy_of(NDG_FLOAT64, {2, 2}, std::array{0.0, 1.0, 1.0, -0.5}.data());
  const ndg::NamedArrays results = ndg::Graph::load(kExample).run({{"points", points}}, {"moon"});
  EXPECT_EQ(results.at(0).first, "moon");
  EXPECT_THAT(results.at(0).second.read<int64_t>(), ElementsAre(0, 1));
}

TEST(CppLayer, MakesAndTakesApartContainers) {
  const ndg::Array keys = ndg::Array::copy_of(NDG_INT32, {2}, std::array{7, 3}.data());
  const ndg::Array rows = ndg::Array::copy_of(NDG_FLOAT32, {2, 2}, std::array{1.0F, 2.0F, 3.0F, 4.0F}.data());
  const ndg::Array maps = ndg::Array::map(keys, rows);
  EXPECT_EQ(maps.kind(), NDG_MAP_SEQUENCE);
  EXPECT_THAT(ndg::parts_of(maps).at(0).read<int64_t>(), ElementsAre(7, 3));
  EXPECT_THAT(ndg::parts_of(maps).at(1).read<float>(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(ndg::Array::map(keys, keys).kind(), NDG_MAP);
  EXPECT_EQ(ndg::Array::none().kind(), NDG_NONE);
  EXPECT_THAT(ndg::parts_of(ndg::sequence_of({keys, keys})).at(1).read<int32_t>(), ElementsAre(7, 3));

  EXPECT_THROW(ndg::sequence_of({keys, rows}), ndg::Error);
  EXPECT_THROW(ndg::Array::map(rows, rows), ndg::Error);
  EXPECT_THROW(ndg::parts_of(rows), ndg::Error);
  EXPECT_THROW(maps.read<float>(), ndg::Error);
}

TEST(CppLayer, WritesOnnxAndSafetensors) {
  const std::string stem = testing::TempDir() + "written";
  const ndg::NamedArrays feeds = {
      {"points", ndg::Array::copy_of(NDG_FLOAT32, {2, 2}, std::array{0.0F, 1.0F, 1.0F, -0.5F}.data())}};
  const ndg::Graph graph = ndg::Graph::load(kExample).without_optimizer_state();
  graph.save(stem + ".onnx");
  const ndg::Graph written = ndg::Graph::load(stem + ".onnx");
  EXPECT_THAT(written.run(feeds, {"moon"}).at(0).second.read<int64_t>(), ElementsAre(0, 1));
  EXPECT_EQ(written.metadata().at(0).second.text(0), "ndgraph");

  ndg::save_arrays(stem + ".safetensors", graph.weights());
  const ndg::Graph restored = graph.with_weights(ndg::load_arrays(stem + ".safetensors"));
  EXPECT_THAT(restored.run(feeds, {"moon"}).at(0).second.read<int64_t>(), ElementsAre(0, 1));
  EXPECT_THROW(graph.with_weights(feeds), ndg::Error);
}

// Under the sanitizers, this also shows that the reader stays inside a damaged file.
TEST(CppLayer, ADamagedGraphIsRefusedOrRuns) {
  const std::string whole = (std::stringstream() << std::ifstream(kExample, std::ios::binary).rdbuf()).str();
  const ndg::Array points = ndg::Array::copy_of(NDG_FLOAT32, {1, 2}, std::array{0.0F, 1.0F}.data());
  std::mt19937 random(1);
  int refusals = 0;
  for (size_t at = 0; at < 3 * whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at % whole.size()] = static_cast<char>(at < whole.size() ? random() : random() % 8);
    if (at >= 2 * whole.size()) damaged = whole.substr(0, at % whole.size());
    try {
      ndg::Graph::load_bytes(damaged).run({{"points", points}});
    } catch (const ndg::Error& error) {
      EXPECT_NE(error.status(), NDG_INTERNAL_ERROR) << error.what();
      ++refusals;
    }
  }
  EXPECT_GT(refusals, whole.size());
}

}  // namespace
