// Sizes, the order of nodes, and the registry's lookups.
#include "loops/scalar_random.h"
#include "ops/registry.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

TEST(Dim, ArithmeticServesOtherSizesAndQuestionsAreGuards) {
  SizeTrace trace;
  const Dim length = trace.new_symbol(10);
  const Dim width = trace.new_symbol(4);
  const Dim windows = (length - 3) / 2 + 1;
  EXPECT_TRUE(length > 2);
  EXPECT_EQ(width.value(), 4);

  EXPECT_EQ(windows.bound(trace.bind(std::array<int64_t, 2>{21, 4}).value()).value(), 10);
  EXPECT_FALSE(trace.bind(std::array<int64_t, 2>{2, 4}));
  EXPECT_FALSE(trace.bind(std::array<int64_t, 2>{21, 5}));
}

TEST(Dim, RefusesOverflow) { EXPECT_THROW(Dim(int64_t{1} << 62) * 4, Error); }

TEST(Graph, SortsItsNodesAndRefusesACycle) {
  Graph graph;
  const ValueId input = graph.add_value({.name = "input", .role = ValueInfo::Role::Input});
  const ValueId middle = graph.add_value({.name = "middle"});
  const ValueId last = graph.add_value({.name = "last"});
  const OpDecl* op = Registry::get().find("neg");
  graph.nodes = {{.name = "second", .inputs = {middle}, .outputs = {last}, .op = op},
                 {.name = "first", .inputs = {input}, .outputs = {middle}, .op = op}};
  graph.sort_nodes();
  EXPECT_EQ(graph.nodes[0].name, "first");
  EXPECT_THAT(graph.unread_values(), testing::ElementsAre(last));
  graph.nodes[0].inputs = {last};
  EXPECT_THAT([&] { graph.sort_nodes(); }, fails_with("cycle"));
}

// The hashes are those in files that ND4J saved.
TEST(Registry, FindsOpsAsNd4jsFilesNameThem) {
  const Registry& registry = Registry::get();
  EXPECT_EQ(registry.find_by_hash(-5176033361941572836)->name, "add");
  EXPECT_EQ(registry.find_by_hash(7325441780195652299)->name, "conv2d");
  EXPECT_EQ(registry.find_by_hash(-273014250715117663), registry.find("mmul"));
  EXPECT_EQ(registry.find_legacy({LegacyType::TransformStrict, 53})->name, "gelu");
  for (int number = 0; number < 17; ++number) EXPECT_NE(registry.find_legacy({LegacyType::Random, number}), nullptr);
  EXPECT_THAT([&] { registry.at("no_such_op"); }, fails_with("unknown op 'no_such_op'"));
}

// The known answers that Random123 publishes.
TEST(Philox, GivesThePublishedBlocks) {
  const auto words = [](const scalar::RandomBlock& block) {
    return std::array{block.w0, block.w1, block.w2, block.w3};
  };
  EXPECT_THAT(words(scalar::philox({0, 0, 0, 0}, 0)),
              testing::ElementsAre(0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8));
  EXPECT_THAT(words(scalar::philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0x299F31D0A4093822)),
              testing::ElementsAre(0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1));
}

TEST(Philox, DecidesEachUniformValue) {
  set_seed(0x123456789ABCDEF, Generator::Philox);
  take_draw(1);
  for (int64_t i = 0; const double value : elements_of(run_one("randomuniform", {}, {{"shape", 1500}}))) {
    ASSERT_EQ(value,
              scalar::unit_float(scalar::philox({static_cast<uint32_t>(i / 4), 0, 1, 0}, 0x123456789ABCDEF).word(i)));
    ++i;
  }
}

}  // namespace
}  // namespace ndg::core::test
