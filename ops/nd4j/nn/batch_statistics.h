// Batch norm in training, written so that each direction makes two passes over a batch: one that sums, and a map.
#pragma once

#include "ops/compose.h"

namespace ndg::core {

struct BatchNormalized {
  Var result;
  // These two keep the axes, with size 1. The variance is the biased one.
  Var mean;
  Var variance;
};

// The statistics are taken over `axes`. gamma and beta have as many elements as they do, or are absent.
BatchNormalized normalize_by_batch(const Var& x, const Var& gamma, const Var& beta, const Axes& axes, Scalar epsilon);

}  // namespace ndg::core
