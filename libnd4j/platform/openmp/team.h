// OpenMP's teams can also be lent to libraries. libgomp ends the process if it cannot start a thread, so a team grows
// only as far as a probe, which starts threads of our own, has shown that it can.
#pragma once

#include <cstddef>

#include "libnd4j/platform/team.h"

namespace ndg::core::team {

// Makes this thread's teams OpenMP's until its run ends. Unlike the pool's, those have all of the reserved members.
void insist_on_openmp();

// oneDNN sizes the team for each kernel, and libgomp then ends and starts threads unseen. So oneDNN may borrow the team
// only while there are threads to spare, and the team's size is unknown afterwards.
bool can_lend(int size);
void take_back();

size_t stack_bytes();

}  // namespace ndg::core::team
