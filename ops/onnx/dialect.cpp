#include "ops/onnx/dialect.h"

#include <ranges>

namespace ndg::core::onnx {

// The registry is never destroyed, since a host's other threads may run ops while the process exits.
const Registry& dialect() {
  static const Registry* const all = [] {
    auto* registry = new Registry;
#define NDG_DECLARE(family) onnx::declare_##family(*registry);
    NDG_ONNX_FAMILIES(NDG_DECLARE)
#undef NDG_DECLARE
    registry->build_indexes();
    return registry;
  }();
  return *all;
}

OpDecl& declare(Registry& registry, const char* name, std::string doc, std::string_view inputs,
                std::initializer_list<AttributeSpec> attributes) {
  OpDecl& op = registry.declare(name, std::move(doc));
  for (const auto word : std::views::split(inputs, ' ')) {
    const std::string input(word.begin(), word.end());
    const Arity arity = input.ends_with('?') ? Arity::Optional : input.ends_with('.') ? Arity::Variadic : Arity::One;
    op.input_specs.emplace_back(input.substr(0, input.find_first_of("?.")).c_str(), TypeSet::Any, arity);
  }
  return op.attributes(attributes);
}

Var invoke_onnx(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes) {
  const OpDecl& declaration = dialect().at(op);
  return builder.call(declaration, inputs, Attributes(declaration.attribute_specs, attributes)).front();
}

Vars delegate_to(std::string_view op, const Inputs& x, const Call& call, const NamedAttributes& others) {
  const OpDecl& declaration = dialect().at(op);
  NamedAttributes attributes;
  for (const AttributeSpec& spec : call.specs()) {
    if (declaration.has_attribute(spec.name)) attributes.emplace_back(spec.name, call.get(spec.name));
  }
  attributes.insert(attributes.end(), others.begin(), others.end());
  return x.builder.call(declaration, x.all, Attributes(declaration.attribute_specs, attributes));
}

// No loop can hold text, so the choice is made among the elements' positions.
Var select_any(const Var& condition, const Var& if_true, const Var& if_false) {
  if (if_true.dtype() != DType::Utf8) return select(condition, if_true, if_false);
  const auto positions = [](const Var& x) { return reshape(count_to(x.builder(), product(x.shape())), x.shape()); };
  const Var later = positions(if_false) + size_value(condition.builder(), product(if_true.shape()));
  return take(concat({flat(if_true), flat(if_false)}, 0), select(condition, positions(if_true), later), 0);
}

}  // namespace ndg::core::onnx
