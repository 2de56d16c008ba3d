#include "libnd4j/platform/openmp/team.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <mutex>
#include <string_view>
#include <tuple>
#include <utility>

#include "libnd4j/platform/cpu_quota.h"
#include "libnd4j/platform/openmp/thread_count.h"
#include "libnd4j/platform/system_limits.h"
#include "libnd4j/platform/thread_hooks.h"
#include "libnd4j/platform/worker_pool.h"

namespace ndg::core::team {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kProbeLifetime = std::chrono::seconds(1);
// libgomp keeps a team for every thread that ever started one, and once those outnumber the CPUs, its members sleep
// between loops. So the first caller keeps its team, and later callers borrow from the pool of workers. A library needs
// OpenMP's own team, which one more caller may keep. The others disband theirs at the end of each run.
constexpr int kMaxKeepers = 2;
// malloc reserves this much for each thread that uses it.
constexpr size_t kArenaBytes = 64 << 20;

std::atomic<int> keepers = 0;
// Without this lock, one thread's probe could take the room that another's has just found.
std::mutex probe_mutex;

struct Probe {
  int size = 0;
  SystemLimits limits{};
  Clock::time_point expiry{};
  int ample_size = 1;  // A team of this size could start twice over. The size is 1 if a thread was refused.
};

struct Team {
  int size = 1;  // At least so many members exist.
  bool is_started = false;
  bool is_kept = false;
  bool is_for_a_library = false;
  bool is_from_pool = false;  // This tells where the team that was last reserved comes from.
  bool is_in_pools_loop = false;
  bool is_lost = false;  // The members were left behind in the parent process, and libgomp would wait for them.
  Probe probe{};
};
thread_local Team own;

// The key is set in each thread that keeps its team, so that the count falls when the thread ends.
const ThreadKey keeper_key([](void*) { --keepers; });

// A host may bring its own libgomp, which then serves us too. If that is too old to pause, the call reaches ours.
bool can_disband() {
  static const bool is_one_runtime = [] {
    Dl_info pausing{};
    Dl_info running{};
    dladdr(reinterpret_cast<void*>(&omp_pause_resource_all), &pausing);
    dladdr(reinterpret_cast<void*>(&omp_get_num_threads), &running);
    return pausing.dli_fbase == running.dli_fbase;
  }();
  return is_one_runtime;
}

bool disband() {
  if (own.is_lost || !can_disband() || omp_pause_resource_all(omp_pause_soft) < 0) return false;
  own.size = 1;
  own.is_started = false;
  return true;
}

// The forking thread may have a team that we never used, since PyTorch can share the runtime.
[[gnu::constructor]] void prepare_for_fork() {
  can_disband();
  thread_local bool was_disbanded = false;
  const auto reset_in_child = [] {
    keepers = own.is_kept ? 1 : 0;
    own.is_lost = !was_disbanded;
    own.probe = {};
  };
  on_fork({.before = [] { was_disbanded = disband(); }, .in_child = reset_in_child});
}

// Under a limit on memory, only the probe can tell how many threads there is room for.
bool should_use_pool() {
  return !own.is_started && !own.is_kept && !own.is_for_a_library && keepers > 0 && !is_memory_limited();
}

// Libraries cannot see that the pool's loop is parallel, so each member tells them to use one thread.
void run_outside_openmp(int size, const std::function<void(int, int)>& work) {
  const auto work_alone = [&](int member, int members) {
    const int outer_size = exchange_libraries_size(1);
    own.is_in_pools_loop = true;
    work(member, members);
    own.is_in_pools_loop = false;
    exchange_libraries_size(outer_size);
  };
  run_on_pool(size, std::cref(work_alone));
}

void run_in_openmp(int size, const std::function<void(int, int)>& work) {
#pragma omp parallel num_threads(size)
  work(omp_get_thread_num(), omp_get_num_threads());
  own.size = size;
  own.is_started = true;
}

// A thread's variables are allocated when it first uses them, and the loader aborts if memory has run out by then.
void settle_in(int /*member*/, int /*members*/) {
  own.is_started = true;
  std::ignore = std::current_exception();
}

// A team takes at most half of the memory that is left. If a thread is refused, a caller that has no team yet takes
// half of the threads that did start.
void run_probe(int size, const SystemLimits& limits) {
  const std::scoped_lock lock(probe_mutex);
  int workers = size - 1;
  while (workers > 0 && is_memory_limited() && !can_map(2 * (workers * (stack_bytes() + kArenaBytes)))) workers /= 2;
  const int spare = count_startable_threads(2 * workers, stack_bytes()) / 2;
  own.probe = {size, limits, Clock::now() + kProbeLifetime, spare == workers ? 1 + workers : 1};
  if (1 + spare > own.size && (spare == workers || own.size == 1)) run_in_openmp(1 + spare, settle_in);
}

// The result may be larger than `size`.
int ample_size(int size) {
  const SystemLimits limits = SystemLimits::current();
  if (size > own.probe.size || limits != own.probe.limits || Clock::now() > own.probe.expiry) run_probe(size, limits);
  return !is_memory_limited() || can_map(own.probe.ample_size * stack_bytes()) ? own.probe.ample_size : 1;
}

// OpenMP writes a size as a number, which is in kilobytes unless a letter follows.
size_t parse_size(const char* text) {
  char* end = nullptr;
  const size_t number = std::strtoull(text, &end, 10);
  const size_t unit = std::string_view("BKMG").find(static_cast<char>(std::toupper(end[std::strspn(end, " ")])));
  return number << 10 * (unit != std::string_view::npos ? unit : 1);
}

}  // namespace

// With OMP_PROC_BIND, libgomp narrows this thread's affinity mask, and only it still knows the process's.
int default_size() {
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return openmp_threads();
  return std::min(omp_get_num_procs(), cpu_quota().value_or(INT32_MAX));
}

int reserve(int wanted) {
  if (own.is_lost) return 1;
  own.is_from_pool = should_use_pool();
  if (own.is_from_pool || wanted <= own.size) return wanted;
  const int ample = ample_size(wanted);
  return std::min(wanted, std::max(ample, own.size));
}

void run(int size, const std::function<void(int, int)>& work) {
  own.is_from_pool ? run_outside_openmp(size, work) : run_in_openmp(size, work);
}

int exchange_libraries_size(int size) {
  const int before = openmp_threads();
  set_openmp_threads(size);
  return before;
}

bool may_spin() {
  static const bool is_left_to_us =
      std::getenv("OMP_WAIT_POLICY") == nullptr && std::getenv("GOMP_SPINCOUNT") == nullptr;
  return is_left_to_us;
}

void insist_on_openmp() { own.is_for_a_library = true; }

bool can_lend(int size) {
  if (size <= 1 || own.is_lost || own.is_in_pools_loop || omp_in_parallel() != 0) return false;
  insist_on_openmp();
  return ample_size(size) > 1;
}

void take_back() {
  own.size = 1;
  own.is_started = true;
}

void end_run() {
  const bool was_for_a_library = std::exchange(own.is_for_a_library, false);
  if (!own.is_started || own.is_kept) return;
  own.is_kept = ++keepers <= (was_for_a_library ? kMaxKeepers : 1) && keeper_key.set(&own);
  if (own.is_kept) return;
  --keepers;
  disband();
}

size_t stack_bytes() {
  static const size_t bytes = [] {
    for (const char* name : {"OMP_STACKSIZE", "GOMP_STACKSIZE"}) {
      if (const char* text = std::getenv(name); text != nullptr && parse_size(text) > 0) return parse_size(text);
    }
    pthread_attr_t attributes;
    size_t usual = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &usual);
    pthread_attr_destroy(&attributes);
    return usual;
  }();
  return bytes;
}

}  // namespace ndg::core::team
