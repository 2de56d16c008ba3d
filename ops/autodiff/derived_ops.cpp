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

std::optional<DataDependentSize> borrowed_size_rule(const OpDecl& op, std::function<size_t(const Call&)> count_own) {
  if (!op.size_from_data) return std::nullopt;
  return DataDependentSize{op.size_from_data->attribute,
                           [&op, count_own = std::move(count_own)](Inputs x, const Call& call) {
                             x.all.resize(count_own(call));
                             return op.size_from_data->trace(x, forward_call(op, call, x.all.size()));
                           }};
}

const OpDecl& size_finding_op(const OpDecl& op, size_t inputs) {
  return derived_op(op, fmt::format("measure {}", inputs), inputs, [&](OpDecl& derived) {
    derived.name = op.name;
    derived.input_specs = op.input_specs;
    derived.composite(op.size_from_data->trace);
  });
}

}  // namespace ndg::core
