// Finds where the values that are concatenated will end up, so that their producers can write them there.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace ndg::core {

struct ConcatPart {
  ValueId whole;  // This is the result of a concatenation, and no part of a larger one.
  Shape origin;
};

// A concatenation of parts that are already neighbours is a part too. So a list of features that is joined again each
// time that it grows, as DenseNet's is, takes one array.
std::unordered_map<ValueId, ConcatPart> find_concat_parts(const Graph& graph, SizeBinding sizes);

}  // namespace ndg::core
