#include "ops/nd4j/legacy_calls.h"

#include "ops/axes.h"
#include "ops/integers.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

using enum LegacyType;

// The declarations hold the numbers that files use. These are the calls for which those do not serve.
constexpr auto kCalledOps = std::to_array<std::pair<LegacyId, std::string_view>>({
    {{TransformSame, 1}, "sign"},
    {{TransformSame, 7}, "oneminus"},
    {{TransformSame, 13}, "cas"},
    {{TransformBool, 3}, "isfinite"},
    {{TransformBool, 7}, "boolean_not"},
    {{TransformAny, 0}, "cast"},
    {{Pairwise, 0}, "add"},
    {{Pairwise, 1}, "assign"},
    {{Pairwise, 2}, "divide"},
    {{Pairwise, 3}, "multiply"},
    {{Pairwise, 4}, "Pow"},
    {{Pairwise, 5}, "reversesubtract"},
    {{Pairwise, 6}, "subtract"},
    {{Pairwise, 7}, "maximum"},
    {{Pairwise, 8}, "minimum"},
    {{Pairwise, 10}, "axpy"},
    {{Pairwise, 11}, "reversedivide"},
    {{Pairwise, 12}, "cas"},
    {{Pairwise, 13}, "car"},
    {{Pairwise, 14}, "remainder"},
    {{Pairwise, 15}, "fmod"},
    {{Pairwise, 26}, "RelativeError"},
    {{Pairwise, 27}, "BinaryRelativeError"},
    {{Pairwise, 28}, "BinaryMinimalRelativeError"},
    {{Pairwise, 34}, "amax_pairwise"},
    {{Pairwise, 35}, "amin_pairwise"},
    {{PairwiseBool, 5}, "match_condition_transform"},
});

// INDArray.equals takes this op's result for the count of the elements that differ.
constexpr LegacyId kEqualsWithEps = {ReducePair, 4};

Expr count_differences(Terms& x, const Call& call) {
  x.reduce_over(checked_axes(all_axes(x.rank()), x.rank()), false);
  const Expr gap = gap_between(x[0], x[1]);
  const Expr size = max(max(abs(in_wide_type(x[0])), abs(in_wide_type(x[1]))), 1);
  const Expr is_near = (gap <= size * call.parameter("epsilon")) & (gap < std::numeric_limits<double>::infinity());
  return row_sum(cast(!((x[0] == x[1]) | is_near), DType::Int64));
}

const OpDecl& difference_counter() {
  static const auto* const op = &(new OpDecl{.name = "equals_with_eps", .doc = ""})
                                     ->inputs({"x", "y"})
                                     .attributes({attr::number("epsilon", 1e-5).targ(2)})
                                     .expression(count_differences);
  return *op;
}

}  // namespace

const OpDecl& legacy_op(LegacyId id) {
  if (id == kEqualsWithEps) return difference_counter();
  const auto* const called = std::ranges::find(kCalledOps, id, &std::pair<LegacyId, std::string_view>::first);
  const OpDecl* op = called != kCalledOps.end() ? &Registry::get().at(called->second) : Registry::get().find_legacy(id);
  if (op == nullptr)
    fail(Status::Unsupported, "the legacy op {} of the family {} is not supported", id.second,
         static_cast<int>(id.first));
  return *op;
}

Binding bind_legacy(LegacyId id, size_t input_count, Nd4jArguments arguments) {
  const OpDecl& op = legacy_op(id);
  if (op.has_attribute("all_pairs") && arguments.bargs.size() > 1)
    arguments.named.emplace_back("all_pairs", static_cast<bool>(arguments.bargs[1]));
  Binding binding = bind_nd4j(op, input_count, std::move(arguments));
  if (id.first == LegacyType::Scalar && binding.operands.size() == 2 && op.input_specs.size() == 1) {
    binding.attribute_inputs.push_back({binding.attributes.index_of("scalar"), binding.operands.back()});
    binding.operands.pop_back();
  }
  return binding;
}

}  // namespace ndg::core
