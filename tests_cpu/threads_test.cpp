#include "libnd4j/threads.h"
#include "libnd4j/awake_team.h"

#include <atomic>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "libnd4j/interruption.h"
#include "libnd4j/platform/cpu_quota.h"
#include "libnd4j/tasks.h"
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

// The system gives a new thread the id of one that has ended.
int serial_number_of_this_thread() {
  static std::atomic<int> count = 0;
  thread_local const int number = ++count;
  return number;
}

TEST(ParallelFor, KeepsItsThreadsThroughSmallerLoops) {
  const ThreadLimit limit(4);
  const auto threads_of = [](int64_t count) {
    std::vector<int> ids(count);
    parallel_for(count, 1, [&](int64_t begin, int64_t) { ids[begin] = serial_number_of_this_thread(); });
    return ids;
  };
  const std::vector<int> first = threads_of(4);
  EXPECT_EQ(threads_of(2), std::vector(first.begin(), first.begin() + 2));
  EXPECT_EQ(threads_of(4), first);
}

// A server's requests come on many threads, and each would otherwise start workers of its own.
TEST(ParallelFor, GivesLaterCallersTheSameWorkers) {
  const auto workers_of_a_run = [] {
    const ThreadLimit limit(3);
    std::vector<int> ids(3);
    parallel_for(3, 1, [&](int64_t begin, int64_t) { ids[begin] = serial_number_of_this_thread(); });
    return std::vector(ids.begin() + 1, ids.end());
  };
  workers_of_a_run();
  std::vector<std::vector<int>> workers(4);
  for (std::vector<int>& each : workers) std::thread([&] { each = workers_of_a_run(); }).join();
  EXPECT_THAT(workers[0], testing::Each(testing::Gt(0)));
  EXPECT_THAT(workers, testing::Each(workers[0]));
}

TEST(ParallelFor, CarriesAnExceptionOut) {
  const ThreadLimit limit(3);
  const auto fail_late = [](int64_t begin, int64_t) { require(begin == 0, "a later range"); };
  EXPECT_THAT([&] { parallel_for(1000, 10, fail_late); }, fails_with("a later range"));
}

TEST(ParallelFor, HoldsEachThreadToTheCallersLimitsForThatLoopAlone) {
  const ThreadLimit threads(3);
  const auto count_stopped = [] {
    std::atomic<int> stopped = 0;
    parallel_for(3, 1, [&](int64_t, int64_t) {
      try {
        held_limits().check();
      } catch (const Error&) {
        ++stopped;
      }
    });
    return stopped.load();
  };
  const auto expired = std::make_shared<const RunLimit>(0);
  apply_limit(expired);
  EXPECT_EQ(count_stopped(), 3);
  lift_limit(expired);
  EXPECT_EQ(count_stopped(), 0);
}

TEST(ParallelFor, GivesOutEachTaskOnceWhateverTheThreads) {
  constexpr std::array<int64_t, 5> kCounts = {400, 0, 1, 2, 3000};
  for (const int threads : {1, 2, 5}) {
    const ThreadLimit limit(threads);
    std::vector<std::vector<int>> visits;
    visits.reserve(kCounts.size());
    for (const int64_t count : kCounts) visits.emplace_back(count);
    parallel_tasks(
        kCounts.size(), [&](int64_t part) { return kCounts[part]; },
        [&](Tasks& tasks) {
          while (const std::optional<Tasks::Task> task = tasks.next()) ++visits[task->part].at(task->number);
        });
    EXPECT_THAT(visits, testing::Each(testing::Each(1)));
  }
}

TEST(Tasks, OfAnotherPartAreTakenFromItsEndAllButOne) {
  std::array<Tasks::Part, 2> parts = {{{3, 3}, {2, 2}}};
  Tasks tasks(parts, 1, 2);
  std::vector<std::pair<int64_t, int64_t>> taken;
  while (const std::optional<Tasks::Task> task = tasks.next()) taken.emplace_back(task->part, task->number);
  EXPECT_EQ(taken, (std::vector<std::pair<int64_t, int64_t>>{{1, 0}, {1, 1}, {0, 2}, {0, 1}}));
}

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = fmt::format("{}ndgraph-quota-{}", testing::TempDir(), std::random_device()());
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents << '\n';
  }
  const std::optional<int> quota = cpu_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheMinOfTheGroupsAboveTheProcessRoundedUp) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "50000 100000"}}), 1);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/container"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000"},
                        {"sys/fs/cgroup/pod/container/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/unseen"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            4);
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

TEST(ParallelFor, UsesATeamThatIsAwake) {
  const ThreadLimit limit(3);
  std::vector<int> visits(5);
  AwakeTeam::keep_awake([&] {
    ASSERT_NE(AwakeTeam::current(), nullptr);
    for (int round = 0; round < 100; ++round) {
      // The other threads fall asleep in some of these pauses.
      if (round % 25 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      parallel_for(round % 2 == 0 ? 5 : 2, 1, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
    }
  });
  EXPECT_THAT(visits, testing::ElementsAre(100, 100, 50, 50, 50));

  const auto fail_on_last = [] { parallel_for(3, 1, [](int64_t, int64_t end) { require(end < 3, "the last part"); }); };
  EXPECT_THAT([&] { AwakeTeam::keep_awake(fail_on_last); }, fails_with("the last part"));
  EXPECT_EQ(AwakeTeam::current(), nullptr);
}

}  // namespace
}  // namespace ndg::core::test
