/* Prints how many float32 multiply-adds a second OMP_NUM_THREADS threads can do, with nothing else to wait for. */
#include <omp.h>
#include <stdio.h>

/* The script that builds this sets VECTOR_BYTES. */
typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

/* New threads may start on one core, so the tries go on for long enough that they are moved apart. */
enum { SUMS = 12, STEPS = 10000000, TRIES = 45 };

static volatile float kept = 0.5F;

static void multiply_and_add(void) {
  const vector factor = (vector){0} + kept;
  vector sums[SUMS];
  for (int i = 0; i < SUMS; ++i) sums[i] = factor + (float)i;
  for (int step = 0; step < STEPS; ++step) {
#pragma GCC unroll 12
    for (int i = 0; i < SUMS; ++i) sums[i] = sums[i] * factor + factor;
  }
  float total = 0;
  for (int i = 0; i < SUMS; ++i) total += sums[i][0] + sums[i][VECTOR_BYTES / 4 - 1];
  if (total < 0) kept = total;
}

int main(void) {
  double least = 1e9;
  for (int i = 0; i < TRIES; ++i) {
    const double start = omp_get_wtime();
#pragma omp parallel
    multiply_and_add();
    const double seconds = omp_get_wtime() - start;
    if (seconds < least) least = seconds;
  }
  printf("%f\n", (double)omp_get_max_threads() * SUMS * STEPS * VECTOR_BYTES / 4 / least);
  return 0;
}
