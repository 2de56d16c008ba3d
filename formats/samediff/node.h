// Which op a saved node names, and with what arguments.
#pragma once

#include <string>

#include "formats/samediff/schema_generated.h"
#include "ir/op_decl.h"

namespace ndg::core::samediff {

// Null for an op that the registry lacks.
const OpDecl* find_op(const FlatNode& node);
// For the error in that case.
std::string describe_op(const FlatNode& node);

// The legacy ops keep their arguments in fields and properties. They come out as the positional lists of the others.
Nd4jArguments read_arguments(const FlatNode& node, const OpDecl& op);

}  // namespace ndg::core::samediff
