// The pattern of attention, which more than one fused op is made from.
#pragma once

#include "graph/compiler/passes/rewriter.h"

namespace ndg::core {

struct AttentionPattern {
  struct Mask {
    ValueId array;  // It is added, or else it chooses between the score and `fill`.
    std::optional<double> fill{};
    bool fills_where_true = false;
    Dims batch{};  // This is that of the scores where it meets them.
  };

  // A score becomes `bias` where `kept` is false, and else has that added. Either may be absent.
  struct Masking {
    ValueId bias = kAbsent;
    ValueId kept = kAbsent;
  };

  // Adds the nodes that merge the masks, for scores of this batch.
  Masking masking(Rewriter& graph, const Node& node, const Dims& batch) const;

  // Tells whether the batch is reshaped on the way.
  bool regroups() const;
  // Returns the attributes that both fused_attention and cached_attention have, and those of dropout if there is any.
  NamedAttributes attributes() const;

  ValueId queries;
  ValueId keys;  // They are transposed.
  ValueId values;
  Dims first_batch;  // These are the batches of the two matmuls.
  Dims last_batch;
  std::vector<Mask> masks;
  const Node* dots;  // This is the first matmul.
  const Node* softmax;
  double query_scale;
  double key_scale;
  double score_scale;
  ValueId is_nan;     // If this is present, the weights are zeros where it is true.
  ValueId survivors;  // If this is present, it is the mask of a dropout of the weights.
  double dropout_scale;
};

// A backward pass reads the values between the two matmuls too.
enum class Readers : uint8_t { OnlyThePattern, Any };

// Returns nothing unless the node is the second matmul of attention.
std::optional<AttentionPattern> find_attention(const Rewriter& graph, const Node& node,
                                               Readers readers = Readers::OnlyThePattern);

// ONNX's Attention widens half types, but the kernels sum in float32 whatever they read. So this returns the halves
// that some operands were widened from, if they all were and the back end takes those, and else the operands.
ValueIds before_widening(Rewriter& graph, const Node& node, const ValueIds& operands,
                         const NamedAttributes& attributes);
// Makes a node give a value that has its elements, perhaps in another shape or in the half type that it is cast to.
void give_instead(Rewriter& graph, const Node& node, ValueId value);

inline Dims batch_of(const Type& matrices) { return slice(matrices.shape, 0, matrices.rank() - 2); }
inline Dims matrix_of(const Type& matrices) { return slice(matrices.shape, matrices.rank() - 2, matrices.rank()); }

// Tells whether each matrix of one batch serves a run of neighbours in the other, as a key head serves its group.
bool is_repeated_in_runs(Dims from, const Dims& to);

// Gives an operand that broadcasts against one batch the form for another of the same count. A mask need not fill
// that, and is not stretched along the axes that it lacks.
ValueId regrouped(Rewriter& graph, const Node& node, ValueId value, const Dims& from, const Dims& to,
                  bool is_mask = false);

}  // namespace ndg::core
