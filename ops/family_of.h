#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// Returns the name that families.h has for the op's family. An op that is not built in has none.
std::string_view family_of(const OpDecl& op);

}  // namespace ndg::core
