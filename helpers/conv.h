// Convolution and pooling in any number of dimensions, over [batch, channels, spatial...] views of any strides.
// The vendors' libraries do what they can, and formulas and matrix products do the rest.
#pragma once

#include "helpers/cuda/library_options.h"
#include "helpers/problems.h"

namespace ndg::core::helpers {

inline bool is_channels_last(const View& view) { return view.shape[1] > 1 && view.strides[1] == 1; }
inline Axes image_order(int rank, bool are_last) { return are_last ? channels_last(rank) : all_axes(rank); }

// `bias` may be null.
void convolve(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
              const View* bias, const View& output);
// The output is dense, with its channels second or last.
void convolve_on_gpu(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
                     const cuda::LibraryOptions& method, const View& output);

void pool(Device device, PoolKind kind, const Window& window, const View& input, const View& output);

}  // namespace ndg::core::helpers
