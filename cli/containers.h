// A file holds only arrays, so a sequence is saved as NAME/0, NAME/1 and so on, and a map as NAME/keys and NAME/values.
#pragma once

#include "ndgraph/ndgraph.hpp"

namespace ndg::cli {

// An optional that holds nothing is left out.
NamedArrays with_containers_in_parts(const NamedArrays& values);
// Joins the parts of each input that is declared to be a sequence or a map. One with no parts is not fed.
NamedArrays with_containers_joined(NamedArrays arrays, const std::vector<ValueInfo>& inputs);

}  // namespace ndg::cli
