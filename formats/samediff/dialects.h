// These are the names by which a file's extension knows the ops that ND4J lacks.
#pragma once

#include "formats/samediff/schema_generated.h"
#include "ir/graph.h"
#include "ir/op_decl.h"

namespace ndg::core::samediff {

// This is the version of the extension. A reader takes it and all before it.
inline constexpr int kFormatVersion = 1;

inline constexpr std::string_view kUsersDialect = "user";

// The op must not be derived from another.
std::string_view dialect_of(const OpDecl& op);
// Returns null for an op that is unknown. `defined` are the ops of the file's definitions.
const OpDecl* find_op(const OwnNode& own, std::span<const OpDecl* const> defined);

}  // namespace ndg::core::samediff
