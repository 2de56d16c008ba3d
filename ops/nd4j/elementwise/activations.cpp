// ND4J's numbered derivatives of activations, which its older gradient graphs hold.
#include "ops/autodiff/gradient_ops.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

// `parameter` is what the forward op calls this one's scalar, if there is one.
OpDecl& declare_slope(Registry& registry, const std::string& forward, const char* parameter = nullptr) {
  return registry.declare(forward + "_derivative", fmt::format("The derivative of {} at x.", forward))
      .inputs({{"x", TypeSet::Floating}})
      .composite([=](const Inputs& x, const Call& call) {
        const OpDecl& op = Registry::get().at(forward);
        Attributes attributes(op.attribute_specs);
        if (parameter != nullptr) attributes.set(attributes.index_of(parameter), call.get("scalar"));
        return x.builder.call(gradient_of(op, {true}, 1), {x[0], full(x.builder, x[0].type(), 1)}, attributes);
      })
      .sample({SampleInput{{3, 12}, -1.4, 1.4}});
}

}  // namespace

void declare_nd4j_activations(Registry& registry) {
  for (const auto& [forward, number] : std::initializer_list<std::pair<const char*, int>>{{"tanh", 4},
                                                                                          {"hardtanh", 5},
                                                                                          {"sigmoid", 6},
                                                                                          {"softsign", 7},
                                                                                          {"tan", 8},
                                                                                          {"selu", 9},
                                                                                          {"hardsigmoid", 10},
                                                                                          {"rationaltanh", 11},
                                                                                          {"rectifiedtanh", 12},
                                                                                          {"swish", 13},
                                                                                          {"cube", 21},
                                                                                          {"gelu", 54},
                                                                                          {"nd4j_precise_gelu", 56},
                                                                                          {"mish", 58}})
    declare_slope(registry, forward).legacy(LegacyType::TransformStrict, number);
  declare_slope(registry, "precise_gelu").not_in_nd4j();
  declare_slope(registry, "pow", "scalar")
      .legacy(LegacyType::Scalar, 32)
      .attributes({attr::number("scalar", 2).targ(0)});
  declare_slope(registry, "lrelu", "alpha")
      .legacy(LegacyType::Scalar, 36)
      .attributes({attr::number("scalar", 0.01).targ(0)});
}

}  // namespace ndg::core
