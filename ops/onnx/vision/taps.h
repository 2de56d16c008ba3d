// Sampling an image at computed positions, as a weighted gather of whole pixels. The images are rows of a table, with
// their channels last, so that one index reads all the channels.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

// The last axis of both lists the pixels that make up one sample. An index of -1 is outside the image, and reads 0.
struct Taps {
  Var indices;
  Var weights;
};

// Returns one tap of weight 1 at each index.
Taps single_taps(const Var& indices, DType dtype);
// Returns taps at whole positions, which are floats, along an axis of this size.
Taps taps_at(const Var& positions, const Var& weights, const Dim& size);
// Returns the two positions around each coordinate along a new last axis, and then their weights.
Vars linear_neighbours(const Var& coordinates);
// Returns every pair of a tap of `slow` and one of `fast`, whose axis comes next and has this size.
Taps combined(const Taps& slow, const Taps& fast, const Dim& fast_size);

// Returns the pixels of [batch, channels, ...] as the rows of a matrix.
Var pixel_table(const Var& images);
// The result has the shape of the taps, with the channels in place of their last axis.
Var sum_of_taps(const Var& table, const Taps& taps);
Var max_of_taps(const Var& table, const Taps& taps);

void declare_grids(Registry& registry);
void declare_regions(Registry& registry);
void declare_suppression(Registry& registry);

}  // namespace ndg::core::onnx
