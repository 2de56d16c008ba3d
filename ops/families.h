// Each family's file declares its ops.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

void declare_activations(Registry& ops);
void declare_arithmetic(Registry& ops);
void declare_attention(Registry& ops);
void declare_backprop(Registry& ops);
void declare_bits(Registry& ops);
void declare_clipping(Registry& ops);
void declare_convolution(Registry& ops);
void declare_creation(Registry& ops);
void declare_ctc(Registry& ops);
void declare_einsum(Registry& ops);
void declare_indexing(Registry& ops);
void declare_logic(Registry& ops);
void declare_losses(Registry& ops);
void declare_math(Registry& ops);
void declare_merges(Registry& ops);
void declare_normalization(Registry& ops);
void declare_products(Registry& ops);
void declare_random_sampling(Registry& ops);
void declare_random_transforms(Registry& ops);
void declare_recurrent(Registry& ops);
void declare_reductions(Registry& ops);
void declare_resampling(Registry& ops);
void declare_scatter(Registry& ops);
void declare_slicing(Registry& ops);
void declare_sorting(Registry& ops);
void declare_training_layers(Registry& ops);
void declare_transposed_convolution(Registry& ops);
void declare_updaters(Registry& ops);
void declare_views(Registry& ops);

// The last is made from the others.
inline constexpr std::array kFamilies = {declare_activations,
                                         declare_arithmetic,
                                         declare_attention,
                                         declare_bits,
                                         declare_clipping,
                                         declare_convolution,
                                         declare_creation,
                                         declare_ctc,
                                         declare_einsum,
                                         declare_indexing,
                                         declare_logic,
                                         declare_losses,
                                         declare_math,
                                         declare_merges,
                                         declare_normalization,
                                         declare_products,
                                         declare_random_sampling,
                                         declare_random_transforms,
                                         declare_recurrent,
                                         declare_reductions,
                                         declare_resampling,
                                         declare_scatter,
                                         declare_slicing,
                                         declare_sorting,
                                         declare_training_layers,
                                         declare_transposed_convolution,
                                         declare_updaters,
                                         declare_views,
                                         declare_backprop};

}  // namespace ndg::core
