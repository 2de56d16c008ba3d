// OpenMP keeps a count for each thread, which is the size of the next team that the thread starts. The LAPACK module
// may be bound to another runtime than the engine, so these are inline, and reach that of the calling binary.
#pragma once

#include <omp.h>

namespace ndg::core {

inline int openmp_threads() { return omp_get_max_threads(); }
inline void set_openmp_threads(int threads) { omp_set_num_threads(threads); }

}  // namespace ndg::core
