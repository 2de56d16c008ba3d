// A team takes some ten microseconds to wake and join many threads, which is as long as a small layer takes. So a plan
// runs many steps inside one parallel region, whose other threads spin until parallel_for has work for them.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

namespace ndg::core {

class AwakeTeam {
 public:
  // Calls `body` on this thread, with a team that is awake if all of the run's threads are free. The body must not use
  // OpenMP or call the host's code, and it does not pause at the gate, so it should return within milliseconds.
  static void keep_awake(const std::function<void()>& body);
  // Returns null outside such a body.
  static AwakeTeam* current();

  // Counts the parallel regions that this thread has started for one parallel_for, for want of such a team.
  static int64_t& regions_without();

  int size() const { return size_; }
  // Calls work(member, members) for so many members, each on its own thread if that comes in time, and else on this
  // one. The work must not throw.
  void run(int members, const std::function<void(int member, int members)>& work);

 private:
  // An order has a serial number above the count of members that it is for. A count of 0 dismisses the team.
  static constexpr uint32_t kCountBits = 11;

  struct alignas(64) Share {
    std::atomic<uint32_t> taken_in_order = 0;
  };

  void give_order(int members);
  void take_share(uint32_t order, int member);
  void serve(int member);

  alignas(64) std::atomic<uint32_t> order_ = 0;
  const std::function<void(int, int)>* work_ = nullptr;
  alignas(64) std::atomic<uint32_t> at_work_ = 0;
  alignas(64) int size_ = 1;
  std::vector<Share> shares_;
};

}  // namespace ndg::core
