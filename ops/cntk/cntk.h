// What the ops of CNTK's Matrix share. A matrix is [rows, columns], and each column is one sample.
#pragma once

#include "ops/compose.h"

namespace ndg::core {

// CNTK uses this finite number for the logarithm of 0.
inline constexpr double kLogZero = -1e11;

inline InputSpec real(const char* name) { return {name, TypeSet::Floating}; }

inline OpDecl& declare_cntk(Registry& registry, const char* name, const char* doc,
                            std::initializer_list<InputSpec> inputs) {
  return registry.declare(name, doc).inputs(inputs).not_in_nd4j();
}

// Every input that is given is a matrix with as many columns as the first.
inline void expect_same_columns(const Call& call) {
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (!call.has_input(i)) continue;
    call.expect_rank(i, 2);
    call.expect_shape(i, {call.input(i).size(0), call.input(0).size(1)});
  }
}

inline Dim size_from(const Call& call, const char* attribute, int64_t lowest) {
  const Dim& size = call.size(attribute);
  require(size >= lowest, "attribute '{}': expected {} or more, got {}", attribute, lowest, size);
  return size;
}

// Returns each column as an array of these sizes, of which the last runs fastest, behind an axis for the columns.
inline Var unfolded_columns(const Var& x, const Dims& sizes) {
  return reshape(transpose_matrices(x), joined({x.size(1)}, sizes));
}

inline Var folded_into_columns(const Var& x) { return transpose_matrices(invoke("flatten_2d", {x})); }

}  // namespace ndg::core
