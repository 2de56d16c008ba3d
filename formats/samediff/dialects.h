// The names by which a file's extension knows the ops that ND4J lacks.
#pragma once

#include "formats/samediff/schema_generated.h"
#include "ir/graph.h"
#include "ir/op_decl.h"

namespace ndg::core::samediff {

// Of the extension. A reader takes this one and all before it.
inline constexpr int kFormatVersion = 1;

inline constexpr std::string_view kUsersDialect = "user";

// For an op that is derived from no other.
std::string_view dialect_of(const OpDecl& op);
// Null for an op that is unknown. `defined` are the ops of the file's definitions.
const OpDecl* find_op(const OwnNode& own, std::span<const OpDecl* const> defined);

}  // namespace ndg::core::samediff
