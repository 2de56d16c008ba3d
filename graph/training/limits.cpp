#include "graph/training/limits.h"

#include "graph/eager/dispatch.h"
#include "graph/training/fields.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

// These are in the order of GradientNormalization::Kind.
constexpr std::array<std::string_view, 5> kNormalizations = {"RenormalizeL2PerLayer", "RenormalizeL2PerParamType",
                                                             "ClipElementWiseAbsoluteValue", "ClipL2PerLayer",
                                                             "ClipL2PerParamType"};

Values run(std::string_view name, const Values& inputs, const NamedAttributes& attributes, Device device) {
  const OpDecl& op = Registry::get().at(name);
  return run_op(op, inputs, Attributes(op.attribute_specs, attributes), {device});
}

// Runs a formula of a first array and others that broadcast to it. The result is like the first.
template <typename Write>
Value mapped(const Values& inputs, Device device, const Write& write) {
  Formula formula;
  Exprs x;
  for (const Value& input : inputs)
    x.push_back(cast(formula.input(x.size(), input.dtype()), compute_type(input.dtype())));
  const Type result = type_of(inputs.front());
  const Expr value = cast(write(x), result.dtype);
  return run_loop({formula.finish({value}), result.shape, {result}, {}}, inputs, {device}).front();
}

// Gradients that are all 0 stay so.
Values of_unit_norm(Values gradients, Device device) {
  const Value norm = run("clip_by_global_norm", gradients, {{"limit", 1}}, device).back();
  const Value divisor = mapped({norm}, device, [](const Exprs& x) { return select(x[0] == 0, 1, x[0]); });
  for (Value& gradient : gradients) gradient = run("divide", {gradient, divisor}, {}, device).front();
  return gradients;
}

Value with_norms_in_range(const NDArray& weight, const Constraint& constraint, Device device) {
  // One constraint may serve a layer's matrix and its vector, which has only the last of the matrix's axes.
  Axes axes;
  for (const int64_t axis : constraint.axes) axes.push_back(std::min<int64_t>(axis, weight.rank() - 1));
  const AttributeValue chosen = axes.empty() || weight.rank() == 0 ? AttributeValue() : axes;
  const Value norms = run("reduce_norm2", {weight}, {{"axes", chosen}, {"keep_dims", true}}, device).front();
  return mapped({weight, norms}, device, [&](const Exprs& x) {
    const Expr inside = clamp(x[1], Expr::parameter(constraint.low), Expr::parameter(constraint.high));
    const Expr wanted = inside * Expr::parameter(constraint.rate) + x[1] * Expr::parameter(1 - constraint.rate);
    return select(x[1] == 0, x[0], x[0] * (wanted / (x[1] + Expr::parameter(constraint.epsilon))));
  });
}

}  // namespace

Clipping read_clipping(Json& json, Origin origin) {
  Fields fields(json, origin);
  const auto limit = [&](const char* key) {
    return fields.has(key) ? std::optional(fields.positive(key)) : std::nullopt;
  };
  const Clipping clipping{limit("value"), limit("norm"), limit("globalNorm")};
  fields.refuse_unread();
  return clipping;
}

GradientNormalization read_normalization(Json& json, Origin origin) {
  Fields fields(json, origin);
  const Json& given = fields.at("kind");
  const auto* kind = std::ranges::find(kNormalizations, given.is_string() ? given.get<std::string>() : "");
  require(kind != kNormalizations.end(), "kind: expected one of {}, got {}", fmt::join(kNormalizations, ", "),
          excerpt(given));
  GradientNormalization normalization{static_cast<GradientNormalization::Kind>(kind - kNormalizations.begin()),
                                      fields.positive("threshold", 1), fields.names("weights")};
  fields.refuse_unread();
  return normalization;
}

Constraint read_constraint(Json& json, Origin origin) {
  Fields fields(json, origin);
  Constraint constraint{.is_non_negative = fields.has("nonNegative") && fields.flag("nonNegative", false)};
  if (!constraint.is_non_negative) {
    constraint = {.low = fields.number("minNorm", 0),
                  .high = fields.positive("maxNorm"),
                  .rate = fields.positive("rate", 1),
                  .epsilon = fields.number("epsilon", 0)};
    for (const Json& axis : fields.has("axes") ? fields.at("axes") : Json::array()) {
      require(axis.is_number_integer() && axis >= -kMaxRank && axis < kMaxRank, "axes: expected axes, got {}",
              excerpt(axis));
      constraint.axes.push_back(axis);
    }
  }
  fields.refuse_unread();
  return constraint;
}

Values clipped(Values gradients, const Clipping& clipping, Device device) {
  for (Value& gradient : gradients) {
    if (clipping.value)
      gradient = run("clipbyvalue", {gradient}, {{"low", -*clipping.value}, {"high", *clipping.value}}, device).front();
    if (clipping.norm) gradient = run("clipbynorm", {gradient}, {{"limit", *clipping.norm}}, device).front();
  }
  if (!clipping.global_norm) return gradients;
  Values scaled = run("clip_by_global_norm", gradients, {{"limit", *clipping.global_norm}}, device);
  scaled.pop_back();  // The last result is the norm that they had.
  return scaled;
}

Values normalized(Values gradients, const GradientNormalization& normalization, Device device) {
  using enum GradientNormalization::Kind;
  const double threshold = normalization.threshold;
  switch (normalization.kind) {
    case ClipElements: return clipped(std::move(gradients), {threshold, {}, {}}, device);
    case ClipEach: return clipped(std::move(gradients), {{}, threshold, {}}, device);
    case ClipTogether: return clipped(std::move(gradients), {{}, {}, threshold}, device);
    case RenormalizeTogether: return of_unit_norm(std::move(gradients), device);
    case RenormalizeEach: break;
  }
  for (Value& gradient : gradients) gradient = of_unit_norm({gradient}, device).front();
  return gradients;
}

NDArray constrained(NDArray weight, const std::vector<Constraint>& constraints, Device device) {
  for (const Constraint& constraint : constraints) {
    const Value next = constraint.is_non_negative ? run("relu", {weight}, {}, device).front()
                                                  : with_norms_in_range(weight, constraint, device);
    weight = next.dense();
  }
  return weight;
}

NDArray difference(const NDArray& a, const NDArray& b, Device device) {
  return run("subtract", {a, b}, {}, device).front().dense();
}

}  // namespace ndg::core
