// The ops that users add, and those that files bring with them. Each declaration lasts as long as the process, since
// caches and derived ops point at it. The recordings, which may hold weights, last only while something holds the op.
#pragma once

#include "graph/custom/traced_bodies.h"
#include "ir/op_decl.h"

namespace ndg::core {

struct UserOp {
  OpDecl declaration;
  std::unique_ptr<TracedBodies> body{};  // A kernel has none.
  std::unique_ptr<TracedBodies> gradient{};
  std::string definition{};  // As its file had it, if it is from one.
};

// A name that leads to an op holds it, and so does each node that calls it.
using OpHold = std::shared_ptr<const UserOp>;
// Null for an op that is not a user's.
OpHold hold(const OpDecl& op);
// Makes a node and its copies hold its op, if that is a user's.
void hold_op_of(Node& node);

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

// The call that a node makes, as far as its graph declares it.
Request request_of(const Graph& graph, const Node& node);

// A gradient of the user's is given the results of a second call, which must therefore be those of the first.
void expect_repeatable(const Call& call, const Vars& inputs);
Var trace_own_gradient(const UserOp& op, const Backward& at, size_t input);

// The number of inputs that a user's code is given, the absent ones included.
size_t padded_input_count(const OpDecl& op, size_t given);

}  // namespace ndg::core
