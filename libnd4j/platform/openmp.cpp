#include "libnd4j/platform/openmp.h"

#include <omp.h>

namespace ndg::core {

int openmp_threads() { return omp_get_max_threads(); }

void set_openmp_threads(int threads) { omp_set_num_threads(threads); }

int openmp_processors() { return omp_get_num_procs(); }

}  // namespace ndg::core
