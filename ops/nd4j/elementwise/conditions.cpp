// ND4J's own comparisons, and its ops that test each element against a numbered condition.
#include <cfloat>
#include <cmath>

#include "ops/axes.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/kinks.h"
#include "ops/nd4j/encoding.h"
#include "ops/nd4j/forms.h"

namespace ndg::core {
namespace {

using enum LegacyType;

// x and other are of types that compare exactly.
Expr meets(const Expr& x, const Expr& other, const Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto is_near = [&] { return (x == other) | (gap_between(x, other) <= call.parameter("epsilon")); };
  switch (const int64_t mode = call.integer("mode")) {
    case 0: return is_near();
    case 1: return !is_near();
    case 2: return x < other;
    case 3: return x > other;
    case 4: return x <= other;
    case 5: return x >= other;
    case 6: return abs(x) < other;
    case 7: return abs(x) > other;
    case 8: return abs(x) == kInfinity;
    case 9: return is_nan(x);
    case 10: return abs(x) == other;
    case 11: return x != other;
    case 12: return abs(x) >= other;
    case 13: return abs(x) <= other;
    case 14: return abs(x) < kInfinity;
    case 15: return !(abs(x) < kInfinity);
    default: fail(Status::InvalidArgument, "attribute 'mode': expected 0 to 15, got {}", mode);
  }
}

Expr meets(const Terms& x, size_t input, const Call& call) {
  const Expr value = comparable(x[input], call.scalar("compare"));
  return meets(value, x.typed(call.parameter("compare"), value.dtype()), call);
}

Expr mark_matches(Terms& x, const Call& call) {
  if (!call.has_input(1)) return meets(x, 0, call);
  const auto [value, other] = comparable(x[0], x[1]);
  return meets(value, other, call);
}

// What replaces an element is cast first, so that the elements that stay pass through no other type.
Expr replace_matches(Terms& x, const Call& call) {
  const DType dtype = x[0].dtype();
  if (call.has_input(1)) return select(meets(x, 1, call), cast(x[1], dtype), x[0]);
  const bool fits = call.scalar("replacement").fits(dtype);
  const Expr replacement = x.typed(call.parameter("replacement"), fits ? dtype : DType::Float64);
  return select(meets(x, 0, call), cast(replacement, dtype), x[0]);
}

// The ops that replace have one more targ, between the first two.
OpDecl& declare_conditional(Registry& registry, const char* name, const char* doc, bool replaces = false) {
  const int gap = replaces ? 1 : 0;
  return registry.declare(name, doc).attributes({attr::number("compare", 0).targ(0),
                                                 attr::number("epsilon", 1e-5).targ(1 + gap),
                                                 attr::integer("mode", 0).targ(2 + gap)});
}

NamedAttributes above_one() { return {{"compare", 1}, {"mode", 3}}; }

void declare_search(Registry& registry, const char* name, const char* doc, LegacyId id,
                    Expr (*find)(const Terms&, const Expr&)) {
  declare_conditional(registry, name, doc)
      .inputs({"x"})
      .attributes({attr::integers("axes").iargs().or_input(1).optional(), attr::flag("keep_dims").barg(0)})
      .expression([find](Terms& x, const Call& call) {
        x.reduce_over(chosen_axes(call, x.rank()), call.flag("keep_dims"));
        return find(x, meets(x, 0, call));
      })
      .legacy(id.first, id.second)
      .sample({SampleInput{{3, 5, 12}}}, {{"compare", 2}, {"mode", 7}, {"axes", 1}});
}

Expr first_match(const Terms& x, const Expr& matches) {
  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  const Expr first = row_min(select(matches, x.position_in_row(), kNone));
  return select(first == kNone, -1, first);
}

Expr squeeze_into_range(Terms& x, const Call& call) {
  const Expr low = call.parameter("low");
  const Expr high = call.parameter("high");
  const bool is_unit = call.number("low") == 0 && call.number("high") == 1;
  const Expr scaled = is_unit ? 1 / (1 + exp(-x[0])) : x[0] * Expr::parameter(call.number("high") - call.number("low"));
  return select((x[0] >= low) & (x[0] <= high), x[0], floor(scaled) + low);
}

Expr are_close(const Expr& x, const Expr& y) {
  const auto [first, second] = comparable(x, y);
  return (first == second) | (gap_between(first, second) <= 1e-5);
}

bool picks_slices(const Inputs& x) {
  if (x[0].rank() == 0 || x[1].rank() == 0) return false;
  if (x[0].rank() == 1) return x[1].rank() > 1;
  return x[0].shape() != x[1].shape() && x[1].shape() == x[2].shape() && product(x[0].shape()) == x[1].size(0);
}

Expr is_close_to_scalar(Terms& x, const Call& call) {
  if (call.has_input(1)) return are_close(x[0], x[1]);
  const Expr value = comparable(x[0], call.scalar("scalar"));
  return are_close(value, x.typed(call.parameter("scalar"), value.dtype()));
}

template <typename Combine>
void declare_scalar_connective(Registry& registry, const char* name, int64_t number, const char* doc) {
  const auto formula = [](const Expr& x, const Expr& y) {
    return Combine()(cast(x, DType::Bool), cast(select(x != x, y, y), DType::Bool));
  };
  as_scalar_op(declare_with_scalar(registry, name, doc, formula), ScalarBool, number);
}

OpDecl& declare_single_comparison(Registry& registry, const char* name, const char* general) {
  return registry.declare(name, fmt::format("{} of two single numbers.", general))
      .inputs({"x", "y"})
      .composite(
          [general](const Inputs& x, const Call&) { return invoke(general, {reshape(x[0], {}), reshape(x[1], {})}); })
      .sample({SampleInput{{}}, SampleInput{{1}}});
}

void declare_comparisons(Registry& registry) {
  declare_single_comparison(registry, "eq_scalar", "equals").also({"Equals"});
  declare_single_comparison(registry, "gt_scalar", "greater");
  declare_single_comparison(registry, "lt_scalar", "less");
  declare_single_comparison(registry, "gte_scalar", "greater_equal").also({"GreaterOrEquals", "greaterOrEquals"});
  declare_single_comparison(registry, "neq_scalar", "not_equals").also({"NotEquals", "notequals"});
  declare_single_comparison(registry, "lte_scalar", "less_equal").also({"LessOrEquals", "lessorequals"});
  declare_scalar_connective<std::bit_and<>>(registry, "and_scalar", 7, "Whether x and y are both non-zero.");
  declare_scalar_connective<std::bit_or<>>(registry, "or_scalar", 8, "Whether x or y is non-zero.");
  declare_scalar_connective<std::bit_xor<>>(registry, "xor_scalar", 9, "Whether just one of x and y is non-zero.");
  declare_binary(registry, "eps", "Whether x and y are within 1e-5.", are_close)
      .legacy(PairwiseBool, 3)
      .legacy(TransformBool, 3);
  as_scalar_op(declare_with_scalar(registry, "eps_scalar", "Whether x and scalar are within 1e-5.", are_close),
               ScalarBool, 3)
      .expression(is_close_to_scalar);
  registry
      .declare("select",
               "As where_broadcast, except that a condition picks whole slices along the first axis if it is a vector, "
               "or has an element for each slice of an x and a y of one shape.")
      .inputs({"condition", "x", "y"})
      .composite([](const Inputs& x, const Call&) {
        return select(picks_slices(x) ? along_axis(x[0], 0, x[1].rank()) : x[0], x[1], x[2]);
      })
      .sample({SampleInput{{3}, 0, 2, DType::Bool}, SampleInput{{3, 12}}, SampleInput{{3, 12}}});
}

}  // namespace

void declare_nd4j_conditions(Registry& registry) {
  const SampleInput block{{3, 12}};
  declare_conditional(registry, "match_condition_transform",
                      "Whether each element meets a condition on compare. The modes from 0 are: within epsilon, not "
                      "within it, <, >, <=, >=, magnitude <, magnitude >, infinite, NaN, magnitude equal, not equal, "
                      "magnitude >=, magnitude <=, finite, and not finite.")
      .inputs({"x", optional("compare_array")})
      .expression(mark_matches)
      .legacy(TransformBool, 5)
      .sample({block}, above_one());

  declare_conditional(registry, "cas",
                      "x, with replacement where it meets the condition of match_condition_transform. With y, it is y "
                      "where that meets it.",
                      true)
      .inputs({"x", optional("y")})
      .attributes({attr::number("replacement", 0).targ(1)})
      .irregular_saving([](Nd4jEncoding& call, const Node&) {
        if (call.inputs.size() > 1) call.named.emplace_back("y", true);  // ND4J would load this call as car.
      })
      .expression(replace_matches)
      .legacy(TransformSame, 13)
      .sample({block}, above_one());
  declare_conditional(registry, "car", "x, with y where x meets the condition of match_condition_transform.", true)
      .inputs({"x", "y"})
      .expression([](Terms& x, const Call& call) { return select(meets(x, 0, call), cast(x[1], x[0].dtype()), x[0]); })
      .legacy(TransformSame, 13)
      .sample({block, block}, above_one());

  declare_search(registry, "match_condition", "How many elements meet the condition of match_condition_transform.",
                 {ReduceLong, 2},
                 [](const Terms&, const Expr& matches) { return row_sum(cast(matches, DType::Int64)); });
  declare_search(registry, "first_index",
                 "The first position that meets the condition of match_condition_transform, or -1.", {IndexReduce, 4},
                 first_match);
  declare_search(
      registry, "last_index", "The last position that meets the condition of match_condition_transform, or -1.",
      {IndexReduce, 5},
      [](const Terms& x, const Expr& matches) { return max(row_max(select(matches, x.position_in_row(), -1)), -1); });

  registry
      .declare("setrange",
               "x where it lies from low to high, and elsewhere low + floor(x (high - low)). For 0 and 1, that is "
               "floor(sigmoid(x)).")
      .inputs({{"x", TypeSet::Floating}})
      .attributes({attr::number("low", 0).targ(0), attr::number("high", 1).targ(1)})
      .expression(squeeze_into_range)
      .legacy(TransformStrict, 25)
      .sample({block}, {{"low", -1}});
  registry.declare("stabilize", "x, limited so that e^(k x) and its reciprocal are normal float32 numbers.")
      .inputs({{"x", TypeSet::Floating}})
      .attributes({attr::number("k", 1).targ(2)})
      .expression([](Terms& x, const Call& call) {
        const double limit = std::abs(std::log(double{FLT_MIN}) / call.number("k"));
        return within(x[0], Expr::parameter(-limit), Expr::parameter(limit));
      })
      .legacy(TransformStrict, 19)
      .sample({block}, {{"k", 40}});
  declare_comparisons(registry);
}

}  // namespace ndg::core
