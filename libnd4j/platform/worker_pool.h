// One pool of workers serves every caller, who borrows them for the length of a loop. The pool starts a worker when it
// has none idle. Workers never end, so the process's exit has nothing to wait for.
#pragma once

#include <functional>

namespace ndg::core::team {

// Calls work(member, members) on this thread and on size - 1 workers, or on fewer if the system refuses a thread.
void run_on_pool(int size, const std::function<void(int member, int members)>& work);

}  // namespace ndg::core::team
