#include "libnd4j/platform/system_limits.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

#include "libnd4j/platform/posix/posix.h"

namespace ndg::core {
namespace {

uint64_t limit_of(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

struct ProbeThread {
  std::mutex* start;
  pthread_t handle{};
  int64_t id = 0;

  static void* run(void* context) {
    auto& own = *static_cast<ProbeThread*>(context);
    own.id = os::this_thread_id();
    const std::scoped_lock lock(*own.start);
    return nullptr;
  }

  void wait_until_gone() const {
    pthread_join(handle, nullptr);
    while (os::is_still_counted(id)) std::this_thread::yield();
  }
};

}  // namespace

SystemLimits SystemLimits::current() { return {limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA), limit_of(RLIMIT_NPROC)}; }

bool is_memory_limited() {
  static const bool never_overcommits = std::ifstream("/proc/sys/vm/overcommit_memory").get() == '2';
  return never_overcommits || limit_of(RLIMIT_AS) != RLIM_INFINITY || limit_of(RLIMIT_DATA) != RLIM_INFINITY;
}

bool can_map(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages != MAP_FAILED && munmap(pages, bytes) == 0;
}

int count_startable_threads(int wanted, size_t stack_bytes) {
  std::mutex start;
  std::vector<ProbeThread> threads(wanted, {&start});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  int count = 0;
  {
    const std::scoped_lock lock(start);
    while (count < wanted &&
           pthread_create(&threads[count].handle, &attributes, ProbeThread::run, &threads[count]) == 0)
      ++count;
  }
  pthread_attr_destroy(&attributes);
  for (int i = 0; i < count; ++i) threads[i].wait_until_gone();
  return count;
}

}  // namespace ndg::core
