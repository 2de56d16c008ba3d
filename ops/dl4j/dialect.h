// These ops are the parts of Deeplearning4j's layers that ND4J's own ops do not cover.
#pragma once

#include "ops/compose.h"

namespace ndg::core::dl4j {

const Registry& dialect();

void declare_activations(Registry& registry);
void declare_attention(Registry& registry);
void declare_dense(Registry& registry);
void declare_losses(Registry& registry);
void declare_masks(Registry& registry);
void declare_noise(Registry& registry);
void declare_recurrent(Registry& registry);
void declare_shapes(Registry& registry);
void declare_windows(Registry& registry);
void declare_yolo(Registry& registry);

// These take the name of a class in lower case, without "Activation" or "Loss".
bool is_activation(std::string_view name);
bool is_loss(std::string_view name);

// An activation is two attributes: its name, and its settings under that attribute's name plus "_settings".
OpDecl& with_activation(OpDecl& op, const std::string& attribute, const char* usual);
// Softmax runs along the last axis.
Var activate(const Var& x, const Call& call, const std::string& attribute = "activation");

// Fails if the attribute names no loss.
const std::string& loss_named(const Call& call, const char* attribute);

struct LossOf {
  std::string_view name;
  std::function<Var(const Var&)> activation;
  bool is_softmax = false;
  Var weights{};
  double setting = 0;  // This is the least probability for a cross-entropy, and beta for the F-measure.
};
// Returns the sum of a loss of activated logits, over rows along the last axis, each times its mask.
Var summed_loss(const LossOf& loss, const Var& logits, const Var& labels, const Var& mask);
// Divides a total by the count of examples in a batch, if the attribute "averages" is set.
Var per_example(const Var& total, const Var& batch, const Call& call);

// A mask or a state that was not fed has rank 0.
inline bool is_given(const Var& mask) { return mask && mask.rank() > 0; }
// Returns the mask in the dtype and the rank of x, to which it broadcasts.
Var spread(const Var& mask, const Var& x, bool channels_last);
// Returns x times a mask that broadcasts to it. Nothing behind a 0 reaches the result.
Var masked(const Var& x, const Var& mask);

inline int64_t channel_axis(const Call& call) { return call.flag("channels_last") ? -1 : 1; }
inline int64_t time_axis(const Call& call) { return call.flag("channels_last") ? 1 : 2; }

// Gives `value`, but passes its gradient to `surrogate`, of the same type. DL4J writes each gradient by hand, and some
// are not those of what it computes.
Var with_gradient_of(const Var& value, const Var& surrogate);
inline Var held_constant(const Var& x) { return invoke("stop_gradient", {x}); }

inline InputSpec real(const char* name) { return {name, TypeSet::Floating}; }
inline SampleInput mask_sample(const Shape& shape) { return {shape, 0.5, 9, DType::Bool}; }

}  // namespace ndg::core::dl4j
