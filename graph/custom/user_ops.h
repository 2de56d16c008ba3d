// Users add ops, and files bring some with them. Each declaration lasts as long as the process, since
// caches and derived ops point at it. The traced bodies, which may hold weights, last only while something holds the
// op.
#pragma once

#include "graph/custom/traced_bodies.h"
#include "ir/op_decl.h"

namespace ndg::core {

struct UserOp {
  OpDecl declaration;
  std::unique_ptr<TracedBodies> body{};  // A kernel has none.
  std::unique_ptr<TracedBodies> gradient{};
  std::string definition{};  // An op from a file keeps its saved bytes.
};

// A name that leads to an op holds it, and so does each node that calls it.
using OpHold = std::shared_ptr<const UserOp>;
// Returns null for an op that is not a user's.
OpHold hold(const OpDecl& op);
// Makes a node and its copies hold its op, if that is a user's.
void hold_op_of(Node& node);

// Gives the declaration its body and gradient from the traced bodies. No name leads to the op yet.
const OpDecl& keep(std::unique_ptr<UserOp> op);
// Returns null for an op that is neither a user's nor derived from one.
const UserOp* user_op_behind(const OpDecl& op);

// Makes the op callable by its name. Only a user's op can be replaced, and graphs that have the old one keep that.
void publish(const OpDecl& op, bool replaces);
// If `declare` fails, the names that it published on this thread are as they were.
void publish_all_or_none(const std::function<void()>& declare);

// Returns a published op, or null.
const OpDecl* find_users_op(std::string_view name);
// Returns a built-in op or a published one, and fails for an unknown name.
const OpDecl& op_named(std::string_view name);
// The ops are sorted by name.
std::vector<const OpDecl*> all_named_ops();

// Returns the call that a node makes, as far as its graph declares it.
Request request_of(const Graph& graph, const Node& node);

// A gradient of the user's is given the results of a second call, which must therefore be those of the first.
void expect_repeatable(const Call& call, const Vars& inputs);
Var trace_own_gradient(const UserOp& op, const Backward& at, size_t input);

// Returns the number of inputs that a user's code is given, the absent ones included.
size_t padded_input_count(const OpDecl& op, size_t given);

}  // namespace ndg::core
