// ONNX's ops, as composites over the core ones. They have ONNX's names, inputs and attributes, and a registry of their
// own. The reader fills in the attributes `opset` and `output_count` of an op that declares them.
#pragma once

#include "ops/compose.h"
#include "ops/sample_inputs.h"

namespace ndg::core::onnx {

inline constexpr int64_t kOldestOpset = 1;
inline constexpr int64_t kNewestOpset = 29;

const Registry& dialect();
// Returns the op of the nodes that list the weights which a run may be fed. graph/build/optional_inputs.h explains
// them.
const OpDecl& optional_inputs_op();

// `inputs` lists their names, with "?" after one that is optional and "..." after one that is variadic.
OpDecl& declare(Registry& registry, const char* name, std::string doc, std::string_view inputs,
                std::initializer_list<AttributeSpec> attributes = {});

// Does what invoke() does, for an op of this dialect.
Var invoke_onnx(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes = {});

// Casts to the compute type, so that a half type is rounded once.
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
