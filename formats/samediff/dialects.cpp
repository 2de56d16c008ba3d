#include "formats/samediff/dialects.h"

#include "formats/samediff/frames.h"
#include "graph/custom/user_ops.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/onnx/dialect.h"
#include "ops/systemml/dialect.h"

namespace ndg::core::samediff {
namespace {

constexpr std::array<std::pair<std::string_view, const Registry& (*)()>, 5> kDialects = {
    {{"ndgraph", Registry::get},
     {"onnx", onnx::dialect},
     {"gradients", gradient_helpers},
     {"frames", logic_ops},
     {"systemml", systemml::dialect}}};

const OpDecl* find_source(const OwnNode& own, std::span<const OpDecl* const> defined) {
  if (own.definition() >= 0) return own.definition() < std::ssize(defined) ? defined[own.definition()] : nullptr;
  const std::string_view name = flatbuffers::GetStringView(own.op());
  if (flatbuffers::GetStringView(own.dialect()) == kUsersDialect) return find_users_op(name);
  for (const auto& [dialect, registry] : kDialects) {
    if (dialect == flatbuffers::GetStringView(own.dialect())) return registry().find(name);
  }
  return nullptr;
}

}  // namespace

std::string_view dialect_of(const OpDecl& op) {
  for (const auto& [name, registry] : kDialects) {
    if (registry().find(op.name) == &op) return name;
  }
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
