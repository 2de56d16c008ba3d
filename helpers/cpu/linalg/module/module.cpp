// This module links OpenBLAS, and exports its LAPACK routines as one table.
#include "helpers/cpu/linalg/routines.h"
#include "ndgraph/ndgraph.h"

using ndg::core::helpers::lapack::Controls;
using ndg::core::helpers::lapack::Module;
using ndg::core::helpers::lapack::Routines;

// The build of OpenBLAS that has its own threads is SciPy's, whose names have a prefix.
#if NDGRAPH_OPENMP
#include "libnd4j/platform/openmp/thread_count.h"
#define NDG_BLAS(name) name
#else
#define NDG_BLAS(name) scipy_##name
#endif

// The _work forms do not refuse NaN, and these need no workspace.
// NOLINTBEGIN(readability-identifier-naming)
#define NDG_DECLARE(T, letter)                               \
  Routines<T>::Getrf NDG_BLAS(LAPACKE_##letter##getrf_work); \
  Routines<T>::Getrs NDG_BLAS(LAPACKE_##letter##getrs_work); \
  Routines<T>::Potrf NDG_BLAS(LAPACKE_##letter##potrf_work); \
  Routines<T>::Geqrf NDG_BLAS(LAPACKE_##letter##geqrf);      \
  Routines<T>::Orgqr NDG_BLAS(LAPACKE_##letter##orgqr);      \
  Routines<T>::Gesdd NDG_BLAS(LAPACKE_##letter##gesdd);      \
  Routines<T>::Syevd NDG_BLAS(LAPACKE_##letter##syevd);      \
  Routines<T>::Geev NDG_BLAS(LAPACKE_##letter##geev);        \
  Routines<T>::Trsm NDG_BLAS(cblas_##letter##trsm);

extern "C" {
NDG_DECLARE(float, s)
NDG_DECLARE(double, d)
Module::Gees NDG_BLAS(LAPACKE_zgees);

#if NDGRAPH_OPENMP
void openblas_set_threads_callback_function(Controls::RunJobs*);
void goto_set_num_threads(int);
void* blas_memory_alloc(int);
void blas_memory_free(void*);

// These two replace OpenBLAS's own functions. As it loads, OpenBLAS would map a buffer for every CPU of the machine,
// and exit if it could not. LAPACKE would print each failure that it also returns.
[[gnu::visibility("default")]] int openblas_omp_num_threads_env() { return 1; }
[[gnu::visibility("default")]] void LAPACKE_xerbla(const char* /*routine*/, int /*status*/) {}

constexpr Controls kControls = {ndg::core::set_openmp_threads,
                                ndg::core::openmp_threads,
                                openblas_set_threads_callback_function,
                                blas_memory_alloc,
                                blas_memory_free,
                                goto_set_num_threads};
#else
void scipy_openblas_set_num_threads(int);

constexpr Controls kControls = {scipy_openblas_set_num_threads};
#endif
}
// NOLINTEND(readability-identifier-naming)

#define NDG_LIST(letter)                                                           \
  {NDG_BLAS(LAPACKE_##letter##getrf_work), NDG_BLAS(LAPACKE_##letter##getrs_work), \
   NDG_BLAS(LAPACKE_##letter##potrf_work), NDG_BLAS(LAPACKE_##letter##geqrf),      \
   NDG_BLAS(LAPACKE_##letter##orgqr),      NDG_BLAS(LAPACKE_##letter##gesdd),      \
   NDG_BLAS(LAPACKE_##letter##syevd),      NDG_BLAS(LAPACKE_##letter##geev),       \
   NDG_BLAS(cblas_##letter##trsm)}

NDG_EXPORT const Module ndg_lapack_module = {NDG_LIST(s), NDG_LIST(d), NDG_BLAS(LAPACKE_zgees), kControls};
