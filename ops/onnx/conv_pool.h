// ONNX's convolutions share these with their quantised and fused forms.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

OpDecl& declare_convolution(Registry& registry, const char* name, const char* doc, std::string_view inputs);
// Returns the attributes of the core's convolution for such a call, with the padding made explicit.
NamedAttributes conv_attributes(const Var& x, const Var& weights, const Call& call);

}  // namespace ndg::core::onnx
