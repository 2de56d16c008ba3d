// ONNX's ops, as composites over the core ones. They have ONNX's names, inputs and attributes, and a registry of their
// own. An op of another domain has that in front of its name, as "ai.onnx.ml.Scaler" does, and one in brackets is the
// dialect's own. The reader fills in the attributes `opset` and `output_count` of an op that declares them.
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

// Calls another op of the dialect with those of this call's attributes that it has too.
Vars delegate_to(std::string_view op, const Inputs& x, const Call& call, const NamedAttributes& others = {});

// Casts to the compute type, so that a half type is rounded once.
inline Var widened(const Var& x) { return x ? cast(x, compute_type(x.dtype())) : x; }

inline Var with_scalar(const char* op, const Var& x, Scalar scalar) { return invoke(op, {x}, {{"scalar", scalar}}); }

inline Var stack(const Vars& parts, int64_t axis) { return invoke("stack", parts, {{"axis", axis}}); }

// Returns x with `count` axes from `first` on merged into one.
inline Var with_axes_merged(const Var& x, int64_t first, int64_t count) {
  const Dims& shape = x.shape();
  return reshape(x, joined(joined(slice(shape, 0, first), {product(slice(shape, first, first + count))}),
                           slice(shape, first + count, x.rank())));
}

// Does what select() does, for text too.
Var select_any(const Var& condition, const Var& if_true, const Var& if_false);

// A family is the ops that one file declares. Each subfolder lists its own. The last copies earlier ops.
#define NDG_ONNX_FAMILIES(X) \
  X(activations)             \
  X(attention)               \
  X(casts)                   \
  X(conv_pool)               \
  X(elementwise)             \
  X(generators)              \
  X(indexing)                \
  X(linear_attention)        \
  X(losses)                  \
  X(matmul)                  \
  X(ml)                      \
  X(norms)                   \
  X(optimizers)              \
  X(quantization)            \
  X(recurrent)               \
  X(reductions)              \
  X(resize)                  \
  X(sequences)               \
  X(shapes)                  \
  X(signal)                  \
  X(text)                    \
  X(unique)                  \
  X(vision)                  \
  X(microsoft)

#define NDG_DECLARE(family) void declare_##family(Registry& registry);
NDG_ONNX_FAMILIES(NDG_DECLARE)
#undef NDG_DECLARE

}  // namespace ndg::core::onnx
