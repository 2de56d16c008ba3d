// Sorting, binary search and the prefix sum, from which the ops that rank, filter and count are composed.
#include "ops/autodiff/rules.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Types argsort_type(const Call& call) {
  call.expect_rank_from(0, 1);
  Dims shape = call.input(0).shape;
  if (call.has("count")) {
    const Dim& count = call.size("count");
    require(count >= 0 && count <= shape.back(), "attribute 'count': expected 0 to {}, got {}", shape.back(), count);
    shape.back() = count;
  }
  return {{DType::Int64, shape}};
}

Types search_type(const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank(1, call.input(0).rank());
  call.expect_shape(1, joined(slice(call.input(0).shape, 0, call.input(0).rank() - 1), {call.input(1).size(-1)}));
  return {{DType::Int64, call.input(1).shape}};
}

Types running_sum_type(const Call& call) {
  const Type& x = call.input(0);
  checked_axis(call.integer("axis"), x.rank());
  return {{x.dtype == DType::Bool ? DType::Int64 : x.dtype, x.shape}};
}

}  // namespace

void declare_sort_scan(Registry& registry) {
  registry
      .declare("argsort",
               "The indices that would sort each row along the last axis, or the first count of them. Equal elements "
               "keep their order, and NaN is the largest.")
      .inputs({"x"})
      .attributes({attr::flag("descending"), attr::integer("count").optional()})
      .kernel({.infer = argsort_type})
      .known_as(ops::argsort)
      .sample({SampleInput{{3, 37}}})
      .sample({SampleInput{{2, 3, 12}}}, {{"descending", true}, {"count", 5}});
  registry
      .declare("searchsorted",
               "For each value, how many elements of its sorted row are at or below it. Rows are along the last axis, "
               "and NaN is the largest.")
      .inputs({"sorted", "values"})
      .kernel({.infer = search_type})
      .known_as(ops::searchsorted)
      .sample({SampleInput{{3, 5}, 1, 1}, SampleInput{{3, 12}}});
  registry
      .declare("running_sum",
               "For each element, the sum of those before it along an axis, and of itself unless exclusive.")
      .inputs({"x"})
      .attributes({attr::integer("axis", -1), attr::flag("exclusive")})
      .kernel({.infer = running_sum_type})
      .gradient(rules::running_sum)
      .known_as(ops::running_sum)
      .sample({SampleInput{{3, 300}}}, {{"exclusive", true}})
      .sample({SampleInput{{3, 5, 12}}}, {{"axis", 1}});
}

}  // namespace ndg::core
