#include "libnd4j/platform/linux/signals.h"

#include <sched.h>
#include <sys/wait.h>

#include <csignal>
#include <memory>

namespace ndg::core {

// As in posix_spawn, the child borrows this thread, which is suspended until the child ends. The child blocks every
// signal, since Ctrl-C goes to a whole process group, and sends no SIGCHLD.
void run_with_own_signal_handlers(void (*work)()) {
  constexpr size_t kStackBytes = 8 << 20;
  const auto stack = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);  // NOLINT(modernize-avoid-c-arrays)
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto start = [](void* function) { return reinterpret_cast<void (*)()>(function)(), 0; };
  const pid_t child = clone(start, stack.get() + kStackBytes, CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_FS,
                            reinterpret_cast<void*>(work));
  if (child > 0) waitpid(child, nullptr, __WALL);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace ndg::core
