// The ops that users add, and those that files bring with them. Each lasts as long as the process, since graphs, plans
// and derived ops point at it.
#pragma once

#include "graph/custom/recordings.h"
#include "ir/op_decl.h"

namespace ndg::core {

struct UserOp {
  OpDecl declaration;
  std::unique_ptr<Recordings> body{};  // A kernel has none.
  std::unique_ptr<Recordings> gradient{};
  std::string definition{};  // As its file had it, if it is from one.
};

// Makes the recordings the declaration's body and gradient. No name leads to it yet.
const OpDecl& keep(std::unique_ptr<UserOp> op);
// Null for an op that is neither a user's nor derived from one.
const UserOp* user_op_behind(const OpDecl& op);

// Lets its name lead to it. Only a user's op can be replaced, and graphs that have the old one keep that.
void publish(const OpDecl& op, bool replaces);
// If `declare` fails, the names that it published on this thread are as they were.
void publish_all_or_none(const std::function<void()>& declare);

// A published op, or null.
const OpDecl* find_users_op(std::string_view name);
// A built-in op or a published one. It fails for an unknown name.
const OpDecl& op_named(std::string_view name);
// In the order of their names.
std::vector<const OpDecl*> all_named_ops();

// The number of inputs that a user's code is given, the absent ones included.
size_t padded_input_count(const OpDecl& op, size_t given);

}  // namespace ndg::core
