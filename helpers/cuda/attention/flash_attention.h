// Our own kernels for attention and its gradients, in float32 and the half types.
#pragma once

#include "helpers/cuda/attention/attention.h"

namespace ndg::core::helpers::cuda {

bool supports_flash_attention(Device device, DType dtype, int64_t features, int64_t value_features);
// The kernels, and cuDNN's too, read queries, keys and values whose rows are contiguous and aligned to 16 bytes.
bool suits_flash_attention(const View& matrices);

// See ParallelJit.
void precompile(Device device, const Attention& problem);
void precompile_gradients(Device device, const Attention& problem);

void flash_attention(Device device, const Attention& problem);
int64_t gradients_workspace_bytes(const Attention& problem);
// The problem has the result and the statistics that the forward pass gave.
void flash_gradients(Device device, const Attention& problem, const AttentionGradients& gradients,
                     std::byte* workspace);

}  // namespace ndg::core::helpers::cuda
