// The ops that the passes make for the kernels of plans. They are in no registry and have no bodies: the nodes that
// they replace are their meaning.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core::layers {

// x, weights, scale, bias, residual. The attribute `order` lists the result's axes as they lie in memory.
const OpDecl& dense();
const OpDecl& convolution();
enum Input : uint8_t { X, Weights, Scale, Bias, Residual };

// queries, transposed keys, values, bias.
const OpDecl& attention();
// x, gain, bias.
const OpDecl& norm();

// x, and then the indices and the weights of two weighted_takes: along `axis`, and along the next.
const OpDecl& resampling();

// Whether a composite has a kernel of its own, to which its inputs go as they are.
bool has_kernel_for(const Call& call, Device device);

}  // namespace ndg::core::layers
