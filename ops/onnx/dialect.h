// ONNX's ops, as composites over the core ones. They have ONNX's names, inputs and attributes, and a registry of their
// own. One that declares the attribute `opset` or `output_count` is told it by the reader.
#pragma once

#include "ops/compose.h"

namespace ndg::core::onnx {

inline constexpr int64_t kOldestOpset = 1;
inline constexpr int64_t kNewestOpset = 29;

const Registry& dialect();

// `inputs` lists their names, with "?" after one that is optional and "..." after one that is variadic.
OpDecl& declare(Registry& ops, const char* name, std::string_view inputs,
                std::initializer_list<AttributeSpec> attributes = {});

// As invoke, for an op of the dialect.
Var invoke_onnx(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes = {});

// In the type that arithmetic is done in, so that a half type is rounded once.
inline Var widened(const Var& x) { return x ? cast(x, compute_type(x.dtype())) : x; }

inline Var with_scalar(const char* op, const Var& x, Scalar scalar) { return invoke(op, {x}, {{"scalar", scalar}}); }

void declare_activations(Registry& ops);
void declare_attention(Registry& ops);
void declare_elementwise(Registry& ops);
void declare_generators(Registry& ops);
void declare_indexing(Registry& ops);
void declare_losses(Registry& ops);
void declare_norms(Registry& ops);
void declare_products(Registry& ops);
void declare_quantization(Registry& ops);
void declare_recurrent(Registry& ops);
void declare_reductions(Registry& ops);
void declare_resize(Registry& ops);
void declare_shapes(Registry& ops);
void declare_windows(Registry& ops);

}  // namespace ndg::core::onnx
