// Each family's file declares its ops.
#pragma once

#include "ops/registry.h"

// The last is made from the others.
#define NDG_FAMILIES(X)     \
  X(activations)            \
  X(arithmetic)             \
  X(attention)              \
  X(bits)                   \
  X(boxes)                  \
  X(broadcasts)             \
  X(clipping)               \
  X(cntk_cells)             \
  X(cntk_columns)           \
  X(cntk_criteria)          \
  X(cntk_optimizers)        \
  X(cntk_windows)           \
  X(colours)                \
  X(compression)            \
  X(conditions)             \
  X(convolution)            \
  X(convolution_forms)      \
  X(counting)               \
  X(creation)               \
  X(ctc)                    \
  X(ctc_decoding)           \
  X(distances)              \
  X(effects)                \
  X(einsum)                 \
  X(factorizations)         \
  X(gated_units)            \
  X(indexing)               \
  X(linear_algebra)         \
  X(lists)                  \
  X(logic)                  \
  X(losses)                 \
  X(lstm_forms)             \
  X(math)                   \
  X(matrices)               \
  X(merges)                 \
  X(normalization)          \
  X(patches)                \
  X(plain_recurrent)        \
  X(products)               \
  X(quantization)           \
  X(random_sampling)        \
  X(random_transforms)      \
  X(rearranging)            \
  X(recurrent)              \
  X(reductions)             \
  X(resampling)             \
  X(resizing)               \
  X(scatter)                \
  X(scatter_forms)          \
  X(segments)               \
  X(selection)              \
  X(shapes)                 \
  X(slicing)                \
  X(slopes)                 \
  X(sorting)                \
  X(sparse)                 \
  X(special_functions)      \
  X(statistics)             \
  X(text)                   \
  X(training_layers)        \
  X(transposed_convolution) \
  X(tsne)                   \
  X(updaters)               \
  X(views)                  \
  X(word2vec)               \
  X(plain_numbers)          \
  X(conv_gradients)         \
  X(fused)                  \
  X(backprop)

namespace ndg::core {

#define NDG_DECLARE(family) void declare_##family(Registry& registry);
NDG_FAMILIES(NDG_DECLARE)
#undef NDG_DECLARE

}  // namespace ndg::core
