// ONNX's ops, as composites over the core ones. They have ONNX's names, inputs and attributes, and a registry of their
// own. One that declares the attribute `opset` or `output_count` is told it by the reader.
#pragma once

#include "ops/compose.h"

namespace ndg::core::onnx {

inline constexpr int64_t kOldestOpset = 1;
inline constexpr int64_t kNewestOpset = 29;

const Registry& dialect();

// `inputs` lists their names, with "?" after one that is optional and "..." after one that is variadic.
OpDecl& declare(Registry& registry, const char* name, std::string_view inputs,
                std::initializer_list<AttributeSpec> attributes = {});

// As invoke, for an op of the dialect.
Var invoke_onnx(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes = {});

// In the type that arithmetic is done in, so that a half type is rounded once.
inline Var widened(const Var& x) { return x ? cast(x, compute_type(x.dtype())) : x; }

inline Var with_scalar(const char* op, const Var& x, Scalar scalar) { return invoke(op, {x}, {{"scalar", scalar}}); }

void declare_activations(Registry& registry);
void declare_attention(Registry& registry);
void declare_elementwise(Registry& registry);
void declare_generators(Registry& registry);
void declare_indexing(Registry& registry);
void declare_losses(Registry& registry);
void declare_norms(Registry& registry);
void declare_matmul(Registry& registry);
void declare_quantization(Registry& registry);
void declare_recurrent(Registry& registry);
void declare_reductions(Registry& registry);
void declare_resize(Registry& registry);
void declare_shapes(Registry& registry);
void declare_conv_pool(Registry& registry);

}  // namespace ndg::core::onnx
