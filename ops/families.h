// A family is the ops that one file declares. The registry declares the families in the order of these lists.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

// The last two take their attributes from earlier ops.
#define NDG_CORE_FAMILIES(X) \
  X(activations)             \
  X(arithmetic)              \
  X(attention)               \
  X(cast)                    \
  X(concat)                  \
  X(conv_pool)               \
  X(creation)                \
  X(diagonals)               \
  X(effects)                 \
  X(factorizations)          \
  X(fourier)                 \
  X(gather_scatter)          \
  X(logic)                   \
  X(math)                    \
  X(matmul)                  \
  X(normalization)           \
  X(plain_numbers)           \
  X(quantized)               \
  X(reductions)              \
  X(resampling)              \
  X(sort_scan)               \
  X(sparse)                  \
  X(transposed_conv)         \
  X(trees)                   \
  X(views)                   \
  X(conv_gradients)          \
  X(fused)

// The backprop ops are made from the others, so they come last.
#define NDG_ND4J_FAMILIES(X) \
  X(nd4j_activations)        \
  X(nd4j_arithmetic)         \
  X(nd4j_attention)          \
  X(nd4j_bits)               \
  X(nd4j_boxes)              \
  X(nd4j_colours)            \
  X(nd4j_compression)        \
  X(nd4j_conditions)         \
  X(nd4j_conv_pool)          \
  X(nd4j_ctc_decoding)       \
  X(nd4j_ctc_loss)           \
  X(nd4j_distances)          \
  X(nd4j_distributions)      \
  X(nd4j_gather_scatter)     \
  X(nd4j_gru_sru)            \
  X(nd4j_histograms)         \
  X(nd4j_im2col)             \
  X(nd4j_inverses)           \
  X(nd4j_lists)              \
  X(nd4j_losses)             \
  X(nd4j_lstm_block)         \
  X(nd4j_lstm_layer)         \
  X(nd4j_matmul)             \
  X(nd4j_merges)             \
  X(nd4j_normalization)      \
  X(nd4j_quantization)       \
  X(nd4j_reductions)         \
  X(nd4j_resizing)           \
  X(nd4j_roll_blocks)        \
  X(nd4j_sampling)           \
  X(nd4j_segments)           \
  X(nd4j_shapes)             \
  X(nd4j_simple_rnn)         \
  X(nd4j_slice_pad)          \
  X(nd4j_special_functions)  \
  X(nd4j_stack_split)        \
  X(nd4j_text)               \
  X(nd4j_top_k)              \
  X(nd4j_training_layers)    \
  X(nd4j_tsne)               \
  X(nd4j_updaters)           \
  X(nd4j_where_unique)       \
  X(nd4j_word2vec)           \
  X(nd4j_core_forms)         \
  X(nd4j_backprop)

#define NDG_CNTK_FAMILIES(X) \
  X(cntk_cells)              \
  X(cntk_columns)            \
  X(cntk_criteria)           \
  X(cntk_optimizers)         \
  X(cntk_windows)

#define NDG_DECLARE(family) void declare_##family(Registry& registry);
NDG_CORE_FAMILIES(NDG_DECLARE)
NDG_ND4J_FAMILIES(NDG_DECLARE)
NDG_CNTK_FAMILIES(NDG_DECLARE)
#undef NDG_DECLARE

}  // namespace ndg::core
