// A team is the threads that share one parallel loop. Where the engine is built with OpenMP, the first caller's are
// OpenMP's, so that oneDNN, OpenBLAS and PyTorch use the same ones. All others come from a pool of our own.
#pragma once

#include <functional>

namespace ndg::core::team {

// Returns OMP_NUM_THREADS, or else the number of CPUs that the process may keep busy.
int default_size();

// Returns how many of the wanted members the team can have, this thread included.
int reserve(int wanted);
// Calls work(member, members) on each thread of a team of a reserved size, though the team may turn out smaller. The
// work must not throw.
void run(int size, const std::function<void(int member, int members)>& work);

// Sets the size of the teams that libraries start from this thread, and returns the size that they had.
int exchange_libraries_size(int size);

// Returns false if the user has said how threads are to wait.
bool may_spin();

// Call this when the thread's outermost run ends.
void end_run();

}  // namespace ndg::core::team
