// ONNX's convolutions share these with their quantised forms.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

OpDecl& declare_convolution(Registry& registry, const char* name, const char* doc, std::string_view inputs);
Var convolve(const Var& x, const Var& weights, const Var& bias, const Call& call);

}  // namespace ndg::core::onnx
