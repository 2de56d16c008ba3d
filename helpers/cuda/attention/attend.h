// Attention and its gradients, by cuDNN where that is faster, and else by our own kernels.
#pragma once

#include "helpers/cuda/attention/attention.h"

namespace ndg::core::helpers::cuda {

enum class Implementation : uint8_t { Own, Cudnn };

// These two choose by the sizes and the masks alone, and start to compile the kernels (see ParallelJit). cuDNN compiles
// for each shape, so it gets only large work unless the user `tunes`.
Implementation prepare_attention(Device device, const Attention& problem, bool tunes);
Implementation prepare_gradients(Device device, const Attention& problem, const AttentionGradients& gradients,
                                 bool tunes);

// An array whose rows are not aligned is copied. If cuDNN refuses, our kernels do the work.
void attend(Device device, Attention problem, Implementation implementation);
// The problem has the result and the statistics that attend gave. The workspace has gradients_workspace_bytes.
void find_gradients(Device device, Attention problem, AttentionGradients gradients, std::byte* workspace,
                    Implementation implementation);

}  // namespace ndg::core::helpers::cuda
