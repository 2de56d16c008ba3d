// SGEMM with a fused epilogue. One packed layout of the weights serves every shape, so a new shape needs no
// preparation, and a call allocates nothing but its threads' workspaces.
#pragma once

#include "helpers/cpu/gemm/packed_weights.h"
#include "helpers/epilogue.h"
#include "helpers/problems.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::cpu {

// The CPU's epilogues are all of float32.
inline const float* floats(const void* array) { return static_cast<const float*>(array); }

// Returns the epilogue of the part of a result that starts at `column`, which is `offset` elements in.
inline Epilogue advanced(const Epilogue& epilogue, int64_t column, int64_t offset) {
  const auto moved = [](const void* array, int64_t by) { return array != nullptr ? floats(array) + by : nullptr; };
  return {moved(epilogue.bias, column), moved(epilogue.scale, column), moved(epilogue.shift, column),
          moved(epilogue.residual, offset), epilogue.activation};
}

// A deeper GEMM is accumulated in its result, which then may not be its residual too.
inline constexpr int64_t kMaxChunkDepth = 1024;

struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// result[rows, columns] = a[rows, depth] b[depth, columns]. The result is dense.
struct Sgemm {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a;
  Matrix b;  // It is packed on the way, and is not read if there are weights.
  const PackedWeights* weights;
  float* result;
  Epilogue epilogue;
};
void sgemm(const Sgemm& problem);

// Calls multiply(i) for each GEMM of a batch. Many are shared among the threads, and a few have all the threads in
// turn.
template <typename Multiply>
void for_each_matrix(int64_t count, int64_t multiplies_in_each, const Multiply& multiply) {
  constexpr int64_t kMultipliesPerThread = 1 << 16;
  const bool are_many = count > 1 && (count % ThreadLimit::current() == 0 || count >= 4 * ThreadLimit::current() ||
                                      multiplies_in_each < 4 * kMultipliesPerThread * ThreadLimit::current());
  parallel_for(count, are_many ? ceil_divide(kMultipliesPerThread, multiplies_in_each) : count,
               [&](int64_t begin, int64_t end) {
                 for (int64_t matrix = begin; matrix < end; ++matrix) multiply(matrix);
               });
}

// Runs `count` GEMMs like `first`, whose results follow each other. offsets(i) gives those of matrix i in a and b.
template <typename Offsets>
void sgemm_batch(const Sgemm& first, int64_t count, const Offsets& offsets) {
  const int64_t size = first.rows * first.columns;
  for_each_matrix(count, size * first.depth, [&](int64_t matrix) {
    const auto [in_a, in_b] = offsets(matrix);
    Sgemm own = first;
    own.a.data += in_a;
    own.b.data += in_b;
    own.result += matrix * size;
    own.epilogue = advanced(first.epilogue, 0, matrix * size);
    sgemm(own);
  });
}

// Applies an epilogue to a dense result, in place.
void apply_epilogue(float* result, int64_t rows, int64_t columns, const Epilogue& epilogue);

}  // namespace ndg::core::helpers::cpu
