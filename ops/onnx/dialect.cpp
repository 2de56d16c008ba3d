#include "ops/onnx/dialect.h"

#include <ranges>

namespace ndg::core::onnx {

// The registry is never destroyed, since a host's other threads may run ops while the process exits.
const Registry& dialect() {
  static const Registry* const all = [] {
    auto* registry = new Registry;
    for (const auto declare_family :
         {declare_activations, declare_attention, declare_elementwise, declare_generators, declare_indexing,
          declare_losses, declare_norms, declare_matmul, declare_quantization, declare_recurrent, declare_reductions,
          declare_resize, declare_shapes, declare_conv_pool}) {
      declare_family(*registry);
    }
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

}  // namespace ndg::core::onnx
