#include "libnd4j/threads.h"

#include <atomic>
#include <thread>

#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

TEST(ParallelFor, CoversEachItemOnce) {
  const ThreadLimit limit(3);
  std::vector<int> visits(1000);
  std::atomic<int> ranges = 0;
  parallel_for(std::ssize(visits), 10, [&](int64_t begin, int64_t end) {
    ++ranges;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_THAT(visits, testing::Each(1));
  EXPECT_EQ(ranges, 3);
}

TEST(ParallelFor, CarriesAnExceptionOut) {
  const ThreadLimit limit(3);
  const auto fail_late = [](int64_t begin, int64_t) { require(begin == 0, "a later range"); };
  EXPECT_THAT([&] { parallel_for(1000, 10, fail_late); }, fails_with("a later range"));
}

TEST(Threads, ShareInputsAndCaches) {
  const NDArray x = random_array(DType::Float64, {300, 200}, -1, 1, 1);
  const auto compute = [&] {
    return elements_of(run_one("softmax", {run_one("matmul", {x, x}, {{"transpose_b", true}})}));
  };
  const std::vector<double> expected = compute();
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      const ThreadLimit limit(2);
      for (int turn = 0; turn < 5; ++turn) EXPECT_EQ(compute(), expected);
    });
  }
}

}  // namespace
}  // namespace ndg::core::test
