#include "ops/elementwise.h"

namespace ndg::core {

OpDecl& declare_unary(Registry& registry, const char* name, const char* doc, const UnaryFormula& formula,
                      SampleRange range) {
  return declare_unary(registry, name, doc, [formula](const Expr& x, const Call&) { return formula(x); }, range);
}

OpDecl& declare_unary(Registry& registry, const char* name, const char* doc, const TunedFormula& formula,
                      SampleRange range) {
  return registry.declare(name, doc)
      .inputs({"x"})
      .expression([formula](Terms& x, const Call& call) { return formula(x[0], call); })
      .sample({SampleInput{{3, 5, 12}, range.low, range.high}})
      .sample({SampleInput{{}, range.low, range.high}});
}

OpDecl& declare_binary(Registry& registry, const char* name, const char* doc, const BinaryFormula& formula,
                       SampleRange range) {
  const auto input = [&](const Shape& shape) { return SampleInput{shape, range.low, range.high}; };
  return registry.declare(name, doc)
      .inputs({"x", "y"})
      .expression([formula](Terms& x, const Call&) { return formula(x[0], x[1]); })
      .sample({input({3, 5, 12}), input({3, 5, 12})})
      .sample({input({3, 1, 12}), input({5, 1})})
      .sample({input({}), input({})});
}

OpDecl& declare_with_scalar(Registry& registry, const char* name, const char* doc, const BinaryFormula& formula,
                            SampleRange range) {
  return registry.declare(name, doc)
      .inputs({"x", optional("y")})
      .attributes({attr::number("scalar").optional()})
      .expression([formula](Terms& x, const Call& call) {
        return formula(x[0], call.has_input(1) ? x[1] : call.parameter("scalar"));
      })
      .sample({SampleInput{{3, 5, 12}, range.low, range.high}}, {{"scalar", 2}})
      .sample({SampleInput{{7}, range.low, range.high}, SampleInput{{}, 1, 3}});
}

}  // namespace ndg::core
