// Without OpenMP, every team comes from the pool of workers.
#include "libnd4j/platform/team.h"

#include <charconv>

#include "libnd4j/platform/cpu.h"
#include "libnd4j/platform/environment.h"
#include "libnd4j/platform/worker_pool.h"

namespace ndg::core::team {

// The variable may list a count for each level of nesting, and the first is ours.
int default_size() {
  const std::string_view text = environment_variable("OMP_NUM_THREADS").value_or("");
  int chosen = 0;
  std::from_chars(text.data(), text.data() + text.size(), chosen);
  return chosen > 0 ? chosen : usable_cpus();
}

int reserve(int wanted) { return wanted; }

void run(int size, const std::function<void(int, int)>& work) { run_on_pool(size, work); }

int exchange_libraries_size(int size) { return size; }

bool may_spin() {
  static const std::string_view policy = environment_variable("OMP_WAIT_POLICY").value_or("");
  static const bool is_passive = policy == "passive" || policy == "PASSIVE";
  return !is_passive;
}

void end_run() {}

}  // namespace ndg::core::team
