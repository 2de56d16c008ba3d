#include "formats/samediff/dialects.h"

#include "formats/samediff/frames.h"
#include "graph/custom/user_ops.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/dialects.h"

namespace ndg::core::samediff {
namespace {

// A file may name these beside the dialects.
constexpr auto kOwnRegistries =
    std::to_array<NamedRegistry>({{"ndgraph", Registry::get}, {"gradients", gradient_helpers}, {"frames", logic_ops}});

template <typename Suits>
const NamedRegistry* find_registry(const Suits& suits) {
  for (const auto list : std::initializer_list<std::span<const NamedRegistry>>{kOwnRegistries, kDialects}) {
    if (const auto found = std::ranges::find_if(list, suits); found != list.end()) return &*found;
  }
  return nullptr;
}

const OpDecl* find_source(const OwnNode& own, std::span<const OpDecl* const> defined) {
  if (own.definition() >= 0) return own.definition() < std::ssize(defined) ? defined[own.definition()] : nullptr;
  const std::string_view name = flatbuffers::GetStringView(own.op());
  const std::string_view dialect = flatbuffers::GetStringView(own.dialect());
  if (dialect == kUsersDialect) return find_users_op(name);
  const NamedRegistry* registry = find_registry([&](const NamedRegistry& each) { return each.name == dialect; });
  return registry != nullptr ? registry->get().find(name) : nullptr;
}

}  // namespace

std::string_view dialect_of(const OpDecl& op) {
  const auto has_op = [&](const NamedRegistry& each) { return each.get().find(op.name) == &op; };
  if (const NamedRegistry* registry = find_registry(has_op)) return registry->name;
  if (user_op_behind(op) != nullptr) return kUsersDialect;
  fail(Status::Unsupported, "the op {} cannot be saved", op.name);
}

const OpDecl* find_op(const OwnNode& own, std::span<const OpDecl* const> defined) {
  constexpr size_t kMaxDerivations = 16;
  const OpDecl* op = find_source(own, defined);
  const size_t count = flatbuffers::VectorLength(own.derivations());
  require(count <= kMaxDerivations, "expected at most {} derivations of an op, got {}", kMaxDerivations, count);
  const bool runs = op != nullptr && logic_ops().find(op->name) != op;
  for (size_t i = 0; runs && i < count; ++i) op = &derive(*op, own.derivations()->Get(i)->string_view());
  return op;
}

}  // namespace ndg::core::samediff
