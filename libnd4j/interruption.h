// Lets a host stop a run, as on Ctrl-C.
#pragma once

#include <functional>

namespace ndg::core {

// `poll` is called on this thread during its runs, ten times a second at most, and stops one by throwing. An empty one
// ends that.
void watch_runs(std::function<void()> poll);

// Call it between pieces of work.
void poll_interruption();

}  // namespace ndg::core
