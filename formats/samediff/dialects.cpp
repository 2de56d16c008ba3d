#include "formats/samediff/dialects.h"

#include "formats/onnx/dialect.h"
#include "formats/samediff/frames.h"
#include "ops/gradients/gradient_ops.h"

namespace ndg::core::samediff {
namespace {

constexpr std::array<std::pair<std::string_view, const Registry& (*)()>, 4> kDialects = {
    {{"ndgraph", Registry::get}, {"onnx", onnx::dialect}, {"gradients", gradient_helpers}, {"frames", logic_ops}}};

}  // namespace

std::string_view dialect_of(const OpDecl& op) {
  for (const auto& [name, registry] : kDialects) {
    if (registry().find(op.name) == &op) return name;
  }
  fail(Status::Unsupported, "the op {} cannot be saved", op.name);
}

const OpDecl* find_op(const OwnNode& own) {
  constexpr size_t kMostDerivations = 16;
  const OpDecl* op = nullptr;
  for (const auto& [name, registry] : kDialects) {
    if (name == flatbuffers::GetStringView(own.dialect())) op = registry().find(flatbuffers::GetStringView(own.op()));
  }
  const size_t count = flatbuffers::VectorLength(own.derivations());
  require(count <= kMostDerivations, "expected at most {} derivations of an op, got {}", kMostDerivations, count);
  const bool runs = op != nullptr && logic_ops().find(op->name) != op;
  for (size_t i = 0; runs && i < count; ++i) op = &derive(*op, own.derivations()->Get(i)->string_view());
  return op;
}

}  // namespace ndg::core::samediff
