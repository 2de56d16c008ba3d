// Comparisons, boolean algebra and selection.
#include <limits>

#include "ops/compose.h"
#include "ops/core/size_rules.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/nd4j/encoding.h"

namespace ndg::core {
namespace {

using enum LegacyType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr truth(const Expr& x) { return cast(x, DType::Bool); }

// The last name is that of ND4J's form for two single numbers.
template <typename Compare>
std::array<OpDecl*, 2> declare_comparison(Registry& registry, const std::array<const char*, 3>& names, int64_t number,
                                          const char* doc) {
  const auto formula = [](const Expr& x, const Expr& y) { return std::apply(Compare(), comparable(x, y)); };
  OpDecl& with_scalar = declare_with_scalar(registry, names[1], doc, formula).legacy(ScalarBool, number);
  with_scalar.expression([formula](Terms& x, const Call& call) {
    return call.has_input(1) ? formula(x[0], x[1])
                             : Compare()(comparable(x[0], call.scalar("scalar")), call.parameter("scalar"));
  });
  OpDecl& general = declare_binary(registry, names[0], doc, formula);
  if constexpr (std::is_same_v<Compare, std::not_equal_to<>>) {  // ND4J's "not" of two operands is this.
    with_scalar.legacy(ScalarBool, 10);
    general.legacy(PairwiseBool, 10).legacy(TransformBool, 10).saved_as(names[0]);
  } else {
    general.on_sizes(size_rules::comparison<Compare>);
  }
  return {&general, &registry.declare(names[2], fmt::format("{} of two single numbers.", names[0]))
                         .inputs({"x", "y"})
                         .composite([name = names[0]](const Inputs& x, const Call&) {
                           return invoke(name, {reshape(x[0], {}), reshape(x[1], {})});
                         })
                         .sample({SampleInput{{}}, SampleInput{{1}}})};
}

// The op that it is saved as gives booleans only for booleans.
void spell_only_booleans(Nd4jEncoding& call, const Node& node) {
  const auto is_boolean = [&](ValueId id) { return id != kAbsent && call.graph->values[id].dtype == DType::Bool; };
  if (!std::ranges::all_of(node.inputs, is_boolean)) call.named.emplace_back("gives_booleans", true);
}

template <typename Combine>
void declare_connective(Registry& registry, const std::string& word, int64_t number, const char* doc,
                        SizeRule on_sizes = nullptr) {
  const std::string name = "boolean_" + word;
  const auto formula = [](const Expr& x, const Expr& y) { return Combine()(truth(x), truth(y)); };
  declare_binary(registry, ("logical_" + word).c_str(), doc, formula)
      .legacy(PairwiseBool, number)
      .legacy(TransformBool, number)
      .also({word.c_str()})
      .saved_as(name)
      .irregular_saving(spell_only_booleans);
  declare_binary(registry, name.c_str(), fmt::format("logical_{}, in the type of x and y.", word).c_str(),
                 [formula](const Expr& x, const Expr& y) { return cast(formula(x, y), promote(x.dtype(), y.dtype())); })
      .on_sizes(on_sizes);
  declare_with_scalar(registry, (word + "_scalar").c_str(), doc, [](const Expr& x, const Expr& y) {
    return Combine()(truth(x), truth(select(x != x, y, y)));
  }).legacy(ScalarBool, number);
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

}  // namespace

void declare_logic(Registry& registry) {
  const auto equality =
      declare_comparison<std::equal_to<>>(registry, {"equals", "equals_scalar", "eq_scalar"}, 0, "Whether x = y.");
  equality[0]->also({"equal"});
  equality[1]->also({"Equals"});
  declare_comparison<std::greater<>>(registry, {"greater", "greaterthan_scalar", "gt_scalar"}, 1, "Whether x > y.");
  declare_comparison<std::less<>>(registry, {"less", "lessthan_scalar", "lt_scalar"}, 2, "Whether x < y.");
  declare_comparison<std::greater_equal<>>(registry, {"greater_equal", "greaterthanorequal_scalar", "gte_scalar"}, 4,
                                           "Whether x >= y.")[1]
      ->also({"GreaterOrEquals", "greaterOrEquals"});
  declare_comparison<std::not_equal_to<>>(registry, {"not_equals", "notequals_scalar", "neq_scalar"}, 6,
                                          "Whether x differs from y.")[1]
      ->also({"NotEquals", "notequals"});
  declare_comparison<std::less_equal<>>(registry, {"less_equal", "lessthanorequal_scalar", "lte_scalar"}, 11,
                                        "Whether x <= y.")[1]
      ->also({"LessOrEquals", "lessorequals"});
  declare_binary(registry, "eps", "Whether x and y are within 1e-5.", are_close)
      .legacy(PairwiseBool, 3)
      .legacy(TransformBool, 3);
  declare_with_scalar(registry, "eps_scalar", "Whether x and scalar are within 1e-5.", are_close)
      .expression(is_close_to_scalar)
      .legacy(ScalarBool, 3);

  declare_connective<std::bit_and<>>(registry, "and", 7, "Whether x and y are both non-zero.", size_rules::both);
  declare_connective<std::bit_or<>>(registry, "or", 8, "Whether x or y is non-zero.", size_rules::either);
  declare_connective<std::bit_xor<>>(registry, "xor", 9, "Whether just one of x and y is non-zero.");
  declare_unary(registry, "boolean_not", "Whether x is zero.", [](const Expr& x) { return !x; })
      .legacy(TransformBool, 7)
      .on_sizes(size_rules::is_zero);

  declare_unary(registry, "isinf", "Whether x is infinite.", [](const Expr& x) {
    return abs(x) == kInfinity;
  }).legacy(TransformBool, 1);
  declare_unary(registry, "isnan", "Whether x is NaN.", is_nan).legacy(TransformBool, 2).known_as(ops::is_nan);
  declare_unary(registry, "isfinite", "Whether x is neither infinite nor NaN.",
                [](const Expr& x) { return abs(x) < kInfinity; })
      .legacy(TransformBool, 3)
      .known_as(ops::is_finite);

  registry.declare("where_broadcast", "x where the condition is non-zero, and y elsewhere. All three broadcast.")
      .not_in_nd4j()
      .inputs({"condition", "x", "y"})
      .expression([](Terms& x, const Call&) { return select(x[0], x[1], x[2]); })
      .known_as(ops::where)
      .on_sizes(size_rules::selected)
      .sample({SampleInput{{5, 1}, 0, 2, DType::Bool}, SampleInput{{3, 5, 12}}, SampleInput{{12}}});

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

}  // namespace ndg::core
