// A C++ program that has CUDA streams of its own runs our work on them, through the C++ layer alone.
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include "ndgraph/ndgraph.hpp"

namespace ndg {
namespace {

using testing::ElementsAre;

class CallersStream : public testing::Test {
 protected:
  void SetUp() override {
    if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) GTEST_SKIP() << "there is no GPU";
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  }

  void TearDown() override {
    if (stream != nullptr) cudaStreamDestroy(stream);
  }

  static Array on_gpu(const std::vector<float>& elements) {
    return Array::of({std::ssize(elements)}, elements).convert(NDG_FLOAT32, "cuda");
  }

  static Graph squaring() {
    Builder builder;
    const ndg_symbol x = builder.placeholder("x", NDG_FLOAT32, std::vector<int64_t>{-1});
    const Symbols results = builder.call(Call("square"), {x});
    builder.rename(results[0], "y");
    return builder.finish(results, {}, {.device = "cuda"});
  }

  cudaStream_t stream = nullptr;
};

TEST_F(CallersStream, RunsAGraph) {
  const Graph graph = squaring();
  const OnStream scope(stream);
  EXPECT_THAT(graph.run({{"x", on_gpu({1, -2, 3})}})[0].second.read<float>(), ElementsAre(1, 4, 9));
}

TEST_F(CallersStream, CapturesWorkThatRunsOnlyWhenItIsReplayed) {
  const Graph graph = squaring();
  const Array x = on_gpu({1, -2, 3});
  const Array y = on_gpu({0, 0, 0});
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  {
    const OnStream scope(stream);
    graph.run({{"x", x}}, {}, {{"y", y}});
  }
  cudaGraph_t captured = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &captured), cudaSuccess);
  EXPECT_THAT(y.read<float>(), ElementsAre(0, 0, 0));

  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&replay, captured), cudaSuccess);
  EXPECT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_THAT(y.read<float>(), ElementsAre(1, 4, 9));
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(captured);
}

}  // namespace
}  // namespace ndg
