// Tests clients that were built when the structs of the C interface were shorter.
#include <gmock/gmock.h>

#include <cstring>

#include "bindings/c/sized.h"
#include "ndgraph/ndgraph.hpp"

namespace ndg {
namespace {

using testing::HasSubstr;

// The struct is alone in a block of its old size, so that the sanitizers see any access past it.
template <typename Struct>
std::vector<std::byte> cut_to(size_t size, Struct whole) {
  whole.size = size;
  std::vector<std::byte> bytes(size);
  std::memcpy(bytes.data(), &whole, size);
  return bytes;
}

ndg_status load_with(const std::vector<std::byte>& options) {
  ndg_graph* graph = nullptr;
  const ndg_status status =
      ndg_graph_load(NDGRAPH_EXAMPLES "/moons.fb", reinterpret_cast<const ndg_load_options*>(options.data()), &graph);
  ndg_graph_release(graph);
  return status;
}

TEST(SizedStructs, AMemberIsKeptWhenTheStructGrows) {
  struct Grown {
    size_t size;
    const char* device;
    int32_t threads;
    int32_t no_optimize;
    const char* precision;
    int32_t tune;
    int64_t allow_missing_ops;
    const char* weights;
    int64_t normalize;
    const char* saved_by;
    const char* later;
  };
  Grown options{};
  for (const size_t size : {sizeof(ndg_load_options), NDG_END_OF(ndg_load_options, tune)}) {
    options.size = size;
    EXPECT_TRUE(core::has_member(options, &Grown::tune));
    EXPECT_FALSE(core::has_member(options, &Grown::later));
  }
  options.size = offsetof(ndg_load_options, tune);
  EXPECT_TRUE(core::has_member(options, &Grown::precision));
  EXPECT_FALSE(core::has_member(options, &Grown::tune));
}

TEST(SizedStructs, LoadOptionsHaveEachMemberThatTheirSizeCovers) {
  ndg_load_options options{};
  options.precision = "a wrong one";
  EXPECT_EQ(load_with(cut_to(NDG_END_OF(ndg_load_options, no_optimize), options)), NDG_OK);
  for (const size_t size : {NDG_END_OF(ndg_load_options, precision), NDG_END_OF(ndg_load_options, tune)}) {
    EXPECT_NE(load_with(cut_to(size, options)), NDG_OK);
    EXPECT_THAT(ndg_last_error(), HasSubstr("a wrong one"));
  }
  EXPECT_EQ(load_with(cut_to(NDG_END_OF(ndg_load_options, threads), options)), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("expected a size of"));
}

TEST(SizedStructs, MemoryFiguresStopAtTheClientsSize) {
  const Array kept = Array::scalar(1.0);
  ndg_memory_info info{};
  info.size = NDG_END_OF(ndg_memory_info, cached);
  info.evictions = info.downloaded_bytes = -1;
  ASSERT_EQ(ndg_memory_describe("cpu", &info), NDG_OK);
  EXPECT_GT(info.live, 0);
  EXPECT_EQ(info.evictions, -1);
  EXPECT_EQ(info.downloaded_bytes, -1);
  info.size = NDG_END_OF(ndg_memory_info, downloaded_bytes);
  ASSERT_EQ(ndg_memory_describe("cpu", &info), NDG_OK);
  EXPECT_EQ(info.downloaded_bytes, 0);
}

}  // namespace
}  // namespace ndg
