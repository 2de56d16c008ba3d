// The ops that the passes make for the kernels of plans. They are in no registry and have no bodies: the nodes that
// they replace are their meaning.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core::layers {

// activation(((total + bias) scale + shift) + residual), where the total is that of x and the weights. The attribute
// `order` lists the result's axes as they lie in memory, and `is_sensitive` says that an exact total must stay exact.
const OpDecl& dense();
const OpDecl& convolution();
enum Input : uint8_t { X, Weights, Bias, Scale, Shift, Residual, InputCount };

// queries, transposed keys, values, bias, kept. Where `kept` is false, the bias replaces the score.
const OpDecl& attention();
// x, gain, bias.
const OpDecl& norm();

// x, and then the indices and the weights of two weighted_takes: along `axis`, and along the next.
const OpDecl& resampling();

// Whether a composite has a kernel of its own, to which its inputs go as they are.
bool has_kernel_for(const Call& call, Device device);

}  // namespace ndg::core::layers
