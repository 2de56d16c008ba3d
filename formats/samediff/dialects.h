// The names by which a file's extension knows the ops that ND4J lacks.
#pragma once

#include "formats/samediff/schema_generated.h"
#include "ir/graph.h"
#include "ir/op_decl.h"

namespace ndg::core::samediff {

// Of the extension. A reader takes this one and all before it.
inline constexpr int kFormatVersion = 1;

// For an op that is derived from no other.
std::string_view dialect_of(const OpDecl& op);
// Null for an op that is unknown.
const OpDecl* find_op(const OwnNode& own);

}  // namespace ndg::core::samediff
