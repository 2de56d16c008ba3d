// This module links OpenBLAS, and exports its LAPACK routines as one table.
#include "helpers/cpu/linalg/routines.h"
#include "libnd4j/platform/openmp.h"

using ndg::core::helpers::lapack::Controls;
using ndg::core::helpers::lapack::Module;
using ndg::core::helpers::lapack::Routines;

// The _work forms do not refuse NaN, and these need no workspace.
// NOLINTBEGIN(readability-identifier-naming)
#define NDG_DECLARE(T, letter)                     \
  Routines<T>::Getrf LAPACKE_##letter##getrf_work; \
  Routines<T>::Getrs LAPACKE_##letter##getrs_work; \
  Routines<T>::Potrf LAPACKE_##letter##potrf_work; \
  Routines<T>::Geqrf LAPACKE_##letter##geqrf;      \
  Routines<T>::Orgqr LAPACKE_##letter##orgqr;      \
  Routines<T>::Gesdd LAPACKE_##letter##gesdd;      \
  Routines<T>::Geev LAPACKE_##letter##geev;        \
  Routines<T>::Trsm cblas_##letter##trsm;

extern "C" {
NDG_DECLARE(float, s)
NDG_DECLARE(double, d)
Module::Gees LAPACKE_zgees;
void openblas_set_threads_callback_function(Controls::RunJobs*);
void goto_set_num_threads(int);
void* blas_memory_alloc(int);
void blas_memory_free(void*);

// These two replace OpenBLAS's own functions. As it loads, OpenBLAS would map a buffer for every CPU of the machine,
// and exit if it could not. LAPACKE would print each failure that it also returns.
[[gnu::visibility("default")]] int openblas_omp_num_threads_env() { return 1; }
[[gnu::visibility("default")]] void LAPACKE_xerbla(const char* /*routine*/, int /*status*/) {}
}
// NOLINTEND(readability-identifier-naming)

#define NDG_LIST(letter)                                                                                              \
  {LAPACKE_##letter##getrf_work, LAPACKE_##letter##getrs_work, LAPACKE_##letter##potrf_work, LAPACKE_##letter##geqrf, \
   LAPACKE_##letter##orgqr,      LAPACKE_##letter##gesdd,      LAPACKE_##letter##geev,       cblas_##letter##trsm}

extern "C" [[gnu::visibility("default")]] const Module ndg_lapack_module = {
    NDG_LIST(s),
    NDG_LIST(d),
    LAPACKE_zgees,
    {openblas_set_threads_callback_function, ndg::core::openmp_threads, ndg::core::set_openmp_threads,
     blas_memory_alloc, blas_memory_free, goto_set_num_threads}};
