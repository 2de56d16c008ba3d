// ONNX Runtime's own ops, as composites over the core. Those that it keeps in the standard domain, though no opset has
// them, have "onnxruntime." in front of their names.
#pragma once

#include "ops/onnx/attention.h"

namespace ndg::core::onnx {

OpDecl& declare_contrib(Registry& registry, const char* name, const char* doc, std::string_view inputs,
                        std::initializer_list<AttributeSpec> attributes = {});

// These fail as unsupported if a call changes one of these attributes, or gives one of these inputs.
void expect_defaults(const Call& call, std::initializer_list<const char*> attributes);
void expect_absent(const Call& call, std::initializer_list<size_t> inputs);

// Attends from [batch, heads, time, features] to as many heads or fewer, and gives the heads joined. It reads the
// attribute `scale`, in which 0 means none. `sinks` has a score for each head, which takes weight and gives no value.
Var attend(const Var& queries, const Var& keys, const Var& values, const Masks& masks, const Call& call,
           double softcap = 0, const Var& sinks = {});

// This is Attention after its projection, which QAttention shares.
Vars attend_to_projected(const Var& projected, const Var& mask, const Var& past, const Var& bias, const Call& call);

void declare_contrib_activations(Registry& registry);
void declare_contrib_attention(Registry& registry);
void declare_contrib_decoding(Registry& registry);
void declare_contrib_experts(Registry& registry);
void declare_contrib_norms(Registry& registry);
void declare_contrib_products(Registry& registry);
void declare_contrib_quantized(Registry& registry);
void declare_contrib_small_weights(Registry& registry);

}  // namespace ndg::core::onnx
