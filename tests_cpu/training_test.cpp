// Building, training and saving through the public C++ layer.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "ndgraph/ndgraph.hpp"

namespace {

#if defined(_WIN32)
constexpr const char* kNullDevice = "NUL";
#else
constexpr const char* kNullDevice = "/dev/null";
#endif

using ndg::Call;
using ndg::Symbols;

ndg::Array number(double value) { return ndg::Array::copy_of(NDG_FLOAT64, {}, &value); }

// x w^3, by a loop whose body takes a branch and drops nothing. The loss is its squared distance from 16.
ndg::Graph cubic() {
  ndg::Builder builder;
  const ndg_symbol x = builder.placeholder("x", NDG_FLOAT64, std::vector<int64_t>());
  const ndg_symbol w = builder.variable("w", number(1.5));
  const auto is_below = [&](ndg_symbol value, double limit) {
    return builder.call(Call("lessthan_scalar").set_number("scalar", limit), {value});
  };
  const auto step = [&](const Symbols& now) {
    const auto times_w = [&](const Symbols&) {
      return builder.call(Call("dropout_layer").set_number("rate", 0), builder.call(Call("multiply"), {now[1], w}));
    };
    return Symbols{builder.call(Call("add_scalar").set_number("scalar", 1), {now[0]})[0],
                   builder.branch(is_below(now[0], 3)[0], times_w, [&](const Symbols&) { return Symbols{now[1]}; })[0]};
  };
  const ndg_symbol y = builder.loop(
      {builder.constant({}, number(0)), x}, [&](const Symbols& now) { return is_below(now[0], 4); }, step)[1];
  builder.rename(y, "y");
  const Symbols curvature = builder.gradients(builder.gradients({y}, {w}), {w});
  return builder.finish({y, curvature[0]},
                        builder.call(Call("squaredsubtract"), {y, builder.constant({}, number(16))}));
}

std::string saved_bytes(const ndg::Graph& graph) {
  const std::string path = testing::TempDir() + std::to_string(std::random_device()()) + ".fb";
  graph.save(path);
  std::string bytes = (std::stringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
  std::filesystem::remove(path);
  return bytes;
}

TEST(Training, FindsACubeRootAcrossASave) {
  const ndg::NamedArrays feeds = {{"x", number(2)}};
  const ndg::NamedArrays results = ndg::Graph::load_bytes(saved_bytes(cubic())).run(feeds);
  EXPECT_EQ(results.at(0).second.read<double>()[0], 2 * 1.5 * 1.5 * 1.5);
  EXPECT_EQ(results.at(1).second.read<double>()[0], 2 * 6 * 1.5);

  ndg::Trainer first(cubic(), R"({"updater": {"@class": "Nesterovs", "learningRate": 5e-4, "momentum": 0.5}})");
  EXPECT_EQ(first.step(feeds), std::pow(16 - 6.75, 2));
  ndg::Trainer resumed(ndg::Graph::load_bytes(saved_bytes(first.graph())));
  for (int step = 0; step < 50; ++step) EXPECT_EQ(resumed.step(feeds), first.step(feeds));
  EXPECT_NEAR(resumed.variables().at(0).second.read<double>()[0], 2, 1e-9);
}

TEST(Training, TheBuilderRefusesStrayNumbers) {
  ndg_builder* builder = nullptr;
  ASSERT_EQ(ndg_builder_create(nullptr, &builder), NDG_OK);
  ndg_symbol symbol = 7;
  ndg_region region = 0;
  EXPECT_EQ(ndg_builder_rename(builder, symbol, "x"), NDG_INVALID_ARGUMENT);
  EXPECT_EQ(ndg_builder_end_region(builder, nullptr, 0, &region), NDG_INVALID_ARGUMENT);
  EXPECT_EQ(ndg_builder_placeholder(builder, "x", NDG_BOOL, 0, nullptr, nullptr), NDG_INVALID_ARGUMENT);
  ASSERT_EQ(ndg_builder_placeholder(builder, "x", NDG_BOOL, 0, nullptr, &symbol), NDG_OK);
  EXPECT_EQ(ndg_builder_if(builder, symbol, 0, 5, &symbol), NDG_INVALID_ARGUMENT);
  ndg_status status = NDG_OK;
  while (status == NDG_OK) status = ndg_builder_begin_region(builder, nullptr, 0, &symbol);
  EXPECT_THAT(ndg_last_error(), testing::HasSubstr("at most 64 deep"));
  ndg_builder_release(builder);
}

// Under the sanitizers, this also shows that lifting frames stays inside what the file holds. Nothing is run, since a
// damaged loop may never end.
TEST(Training, DamagedFramesAreRefusedOrSaveAgain) {
  const std::string whole = saved_bytes(ndg::Trainer(cubic(), R"({"updater": "Adam"})").graph());
  std::mt19937 random(1);
  int refusals = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::string damaged = whole;
    for (int i = 0; i < 3; ++i) {
      char& byte = damaged[random() % (whole.size() / 4) * 4];
      byte = static_cast<char>(byte + (random() % 2 == 0 ? 1 : -4));
    }
    try {
      ndg::Trainer(ndg::Graph::load_bytes(damaged)).graph().save(kNullDevice);
    } catch (const ndg::Error& error) {
      EXPECT_NE(error.status(), NDG_INTERNAL_ERROR) << error.what();
      ++refusals;
    }
  }
  EXPECT_THAT(refusals, testing::AllOf(testing::Gt(100), testing::Lt(1500)));
}

}  // namespace
