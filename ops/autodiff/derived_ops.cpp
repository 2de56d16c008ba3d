#include "ops/autodiff/derived_ops.h"

#include <map>
#include <mutex>

namespace ndg::core {

const OpDecl& derived_op(const OpDecl& source, const std::string& derivation, size_t inputs,
                         const std::function<void(OpDecl&)>& define) {
  static std::mutex mutex;
  static auto* const made = new std::map<std::pair<const OpDecl*, std::string>, OpDecl>;
  const std::scoped_lock lock(mutex);
  if (const auto found = made->find({&source, derivation}); found != made->end()) return found->second;
  OpDecl op{
      .name = {}, .doc = {}, .attribute_specs = source.attribute_specs, .source = &source, .derivation = derivation};
  op.input_specs.assign(inputs, optional("x", TypeSet::Any));
  define(op.not_in_nd4j());
  return made->emplace(std::pair(&source, derivation), std::move(op)).first->second;
}

Call forward_call(const OpDecl& op, const Call& call, size_t inputs) {
  InputTypes types;
  for (size_t i = 0; i < inputs; ++i) types.push_back(call.has_input(i) ? std::optional(call.input(i)) : std::nullopt);
  return {op, types, static_cast<const Attributes&>(call)};
}

std::optional<Measure> borrowed_measure(const OpDecl& op, std::function<size_t(const Call&)> count_own) {
  if (!op.measure) return std::nullopt;
  return Measure{op.measure->attribute, [&op, count_own = std::move(count_own)](Inputs x, const Call& call) {
                   x.all.resize(count_own(call));
                   return op.measure->trace(x, forward_call(op, call, x.all.size()));
                 }};
}

const OpDecl& measuring_op(const OpDecl& op, size_t inputs) {
  return derived_op(op, fmt::format("measure {}", inputs), inputs, [&](OpDecl& derived) {
    derived.name = op.name;
    derived.input_specs = op.input_specs;
    derived.composite(op.measure->trace);
  });
}

}  // namespace ndg::core
