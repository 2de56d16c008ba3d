// The LAPACK module exports these routines of LAPACKE and CBLAS, under their own names and arguments.
#pragma once

#include <complex>
#include <cstddef>

namespace ndg::core::helpers::lapack {

// The numbers are CBLAS's.
enum Option : int { ColumnMajor = 102, Plain = 111, Transposed, Upper = 121, Lower, NonUnit = 131, Left = 141 };

using Complex = std::complex<double>;

template <typename T>
struct Routines {
  using Getrf = int(Option, int rows, int columns, T* a, int a_step, int* pivots);
  using Getrs = int(Option, char transpose, int size, int sides, const T* a, int a_step, const int* pivots, T* b,
                    int b_step);
  using Potrf = int(Option, char triangle, int size, T* a, int a_step);
  using Geqrf = int(Option, int rows, int columns, T* a, int a_step, T* scales);
  using Orgqr = int(Option, int rows, int columns, int reflectors, T* a, int a_step, const T* scales);
  using Gesdd = int(Option, char job, int rows, int columns, T* a, int a_step, T* values, T* u, int u_step, T* vt,
                    int vt_step);
  using Syevd = int(Option, char job, char triangle, int size, T* a, int a_step, T* values);
  using Geev = int(Option, char left_job, char right_job, int size, T* a, int a_step, T* real, T* imaginary, T* left,
                   int left_step, T* right, int right_step);
  using Trsm = void(Option, Option side, Option triangle, Option transpose, Option diagonal, int rows, int columns,
                    T scale, const T* a, int a_step, T* b, int b_step);

  Getrf* getrf;
  Getrs* getrs;
  Potrf* potrf;
  Geqrf* geqrf;
  Orgqr* orgqr;
  Gesdd* gesdd;
  Syevd* syevd;
  Geev* geev;
  Trsm* trsm;
};

// These calls control the threads and the memory that OpenBLAS uses.
struct Controls {
  using Job = void(int thread, void* data, int shared);
  using RunJobs = void(int waits, Job* job, int count, size_t step, void* data, int shared);

  // With OpenMP, these two reach this thread's count, in the runtime that OpenBLAS is bound to. That is PyTorch's
  // runtime if PyTorch was loaded after the engine and before the module. Without OpenMP, all but the first are null.
  void (*set_threads)(int) = nullptr;
  int (*threads)() = nullptr;
  void (*set_job_runner)(RunJobs*) = nullptr;
  // A buffer is mapped when none is free, and never unmapped. OpenBLAS holds one for each thread of its latest team.
  void* (*take_buffer)(int) = nullptr;
  void (*give_buffer_back)(void*) = nullptr;
  void (*set_team_size)(int) = nullptr;
};

struct Module {
  using Gees = int(Option, char job, char sort, int (*select)(const Complex*), int size, Complex* a, int a_step,
                   int* selected, Complex* values, Complex* vectors, int vectors_step);

  Routines<float> single;
  Routines<double> wide;
  Gees* complex_gees;
  Controls controls;
};

}  // namespace ndg::core::helpers::lapack
