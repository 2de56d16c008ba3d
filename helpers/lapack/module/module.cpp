#include "helpers/lapack/routines.h"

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
}
// NOLINTEND(readability-identifier-naming)

#define NDG_LIST(letter)                                                                                              \
  {LAPACKE_##letter##getrf_work, LAPACKE_##letter##getrs_work, LAPACKE_##letter##potrf_work, LAPACKE_##letter##geqrf, \
   LAPACKE_##letter##orgqr,      LAPACKE_##letter##gesdd,      LAPACKE_##letter##geev,       cblas_##letter##trsm}

extern "C" [[gnu::visibility("default")]] const Module ndg_lapack_module = {NDG_LIST(s), NDG_LIST(d), LAPACKE_zgees};
