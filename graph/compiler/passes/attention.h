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

  ValueId queries;
  ValueId keys;  // They are transposed.
  ValueId values;
  Dims first_batch;  // These are the batches of the two matmuls.
  Dims last_batch;
  std::vector<Mask> masks;
  NamedAttributes attributes;  // These are "scale" and "nan_to_zero".
};

// Returns nothing unless the node is the second matmul of attention.
std::optional<AttentionPattern> find_attention(const Rewriter& graph, const Node& node);

inline Dims batch_of(const Type& matrices) { return slice(matrices.shape, 0, matrices.rank() - 2); }
inline Dims matrix_of(const Type& matrices) { return slice(matrices.shape, matrices.rank() - 2, matrices.rank()); }

// Gives an operand that broadcasts against one batch the form for another of the same count. A mask need not fill
// that, and is not stretched along the axes that it lacks.
ValueId regrouped(Rewriter& graph, const Node& node, ValueId value, const Dims& from, const Dims& to,
                  bool is_mask = false);

}  // namespace ndg::core
