// These calls reach the OpenMP runtime that the calling binary is bound to. The LAPACK module may be bound to another
// runtime than the engine, so it compiles its own copy of them.
#pragma once

namespace ndg::core {

// OpenMP keeps a count for each thread, which is the size of the next team that the thread starts.
int openmp_threads();
void set_openmp_threads(int threads);

// Returns the number of CPUs that the affinity mask allows.
int openmp_processors();

}  // namespace ndg::core
