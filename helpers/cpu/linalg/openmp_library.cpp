// With OpenMP, OpenBLAS runs its jobs on our team. Where the process's memory is limited, its buffers are mapped
// beforehand, for as many threads as fit.
#include <algorithm>
#include <vector>

#include "helpers/cpu/linalg/library.h"
#include "libnd4j/platform/openmp/team.h"
#include "libnd4j/platform/system_limits.h"

namespace ndg::core::helpers::lapack {
namespace {

constexpr size_t kBufferBytes = (128 << 20) + (64 << 10);
// A threaded routine allocates a table of its jobs after LAPACKE has taken the workspace, and exits if it cannot.
constexpr size_t kJobTableBytes = 32 << 20;
// Some kernels do not check their small allocations.
constexpr size_t kMinSpareBytes = 4 << 20;
// OpenBLAS has a table of 256 buffers, and complains when that is full.
constexpr int kMaxBlasThreads = 120;
// OpenBLAS holds one buffer for a team of one, and the caller needs another.
constexpr int kMinBuffers = 2;

std::shared_mutex buffers_mutex;
int buffers_mapped = 1;  // At least this many buffers are mapped.
// OpenBLAS has one set of buffers for a team, and would free some while another caller's larger team used them.
std::mutex team_mutex;
thread_local int leased_threads = 1;

// The jobs wait for each other, so each needs a thread.
void run_on_our_team(int /*waits*/, Controls::Job* job, int count, size_t step, void* data, int shared) {
  const auto do_share = [&](int member, int members) {
    for (int i = member; i < count; i += members) job(member, static_cast<std::byte*>(data) + i * step, shared);
  };
  count > 1 ? team::run(leased_threads, std::cref(do_share)) : do_share(0, 1);
}

// Those jobs would wait for ever on a team that turned out smaller than its lease.
int64_t on_a_whole_team(int64_t wanted) {
  if (wanted > 1) team::insist_on_openmp();
  return wanted;
}

// OpenBLAS must hold just one buffer, and no other thread may be calling it.
void map_buffers(const Controls& controls, int count) {
  if (count <= buffers_mapped) return;
  std::vector<void*> taken(count - 1);
  for (void*& buffer : taken) buffer = controls.take_buffer(1);
  std::ranges::for_each(taken, controls.give_buffer_back);
  buffers_mapped = count;
}

const Module& load() {
  require_room(kLibraryBytes + kMinBuffers * kBufferBytes, "LAPACK");
  const Module& loaded = open_module();
  loaded.controls.set_job_runner(run_on_our_team);
  map_buffers(loaded.controls, kMinBuffers);
  return loaded;
}

}  // namespace

const Module& module() {
  static const Module& loaded = load();
  return loaded;
}

Room::Room(int64_t elements, int64_t batch, bool needs_team)
    : threads_(std::min(ThreadLimit::current(), kMaxBlasThreads)) {
  const Controls& controls = module().controls;
  if (!is_memory_limited()) {
    shared_ = std::shared_lock(buffers_mutex);
    return;
  }
  alone_ = std::unique_lock(buffers_mutex);
  require_room(kMinSpareBytes, "LAPACK");
  if (!needs_team) threads_ = static_cast<int>(std::min<int64_t>(threads_, batch));
  // Each thread may also need a stack, and an arena of malloc's that is half a buffer's size.
  const auto bytes_for = [&](int threads) {
    return std::max(threads + 1 - buffers_mapped, 0) * kBufferBytes + kJobTableBytes +
           std::min<int64_t>(threads, batch) * elements * kWorkspaceBytesPerElement +
           (threads - 1) * (team::stack_bytes() + kBufferBytes / 2);
  };
  while (threads_ > 1 && !can_map(bytes_for(threads_))) threads_ /= 2;
  controls.set_team_size(1);
  map_buffers(controls, threads_ + 1);
}

Threads::Threads(int64_t wanted) : hosts_count_(module().controls.threads()), lease_(on_a_whole_team(wanted)) {
  if (lease_.count() > 1) team_ = std::unique_lock(team_mutex, std::try_to_lock);
  leased_threads = team_ ? lease_.count() : 1;
  module().controls.set_threads(leased_threads);
}

Threads::~Threads() { module().controls.set_threads(hosts_count_); }

}  // namespace ndg::core::helpers::lapack
