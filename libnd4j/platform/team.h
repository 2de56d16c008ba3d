// These calls manage the OpenMP team of the calling thread. libgomp ends the process if it cannot start a thread, so a
// team grows only as far as a probe, which starts threads of our own, has shown that it can.
#pragma once

#include <cstddef>
#include <functional>

namespace ndg::core::team {

// Returns how many of the wanted members the team can have, this thread included.
int reserve(int wanted);
// Calls work(member, members) on each thread of a team of a reserved size, though OpenMP may give a smaller one. The
// work must not throw.
void run(int size, const std::function<void(int member, int members)>& work);

// Returns false if the user has told OpenMP how its threads are to wait.
bool may_spin();

// oneDNN sizes the team for each kernel, and libgomp then ends and starts threads unseen. So oneDNN may borrow the team
// only while there are threads to spare, and the team's size is unknown afterwards.
bool can_lend(int size);
void take_back();

// Call this when the thread's outermost run ends.
void end_run();

size_t stack_bytes();

}  // namespace ndg::core::team
