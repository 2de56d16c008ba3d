// A file keeps each of the users' composites as its signature and the traced bodies that the graph's calls need.
#pragma once

#include <vector>

#include "graph/custom/user_ops.h"

namespace ndg::core::samediff {

struct SavedOp {
  const OpDecl* op;
  std::string definition;
};

// Kernels are not among them, since a file knows those only by name.
std::vector<SavedOp> define_users_ops(const Graph& graph);

// Equal definitions give one op while that is held, so that loading a file again takes no more memory.
OpHold read_definition(const std::string& definition);

}  // namespace ndg::core::samediff
