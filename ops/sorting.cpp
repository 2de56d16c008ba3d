#include "helpers/indexing.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Types ranking_type(const Call& call) {
  call.expect_rank_from(0, 1);
  Dims shape = call.input(0).shape;
  if (call.has("count")) {
    const Dim& count = call.size("count");
    require(count >= 0 && count <= shape.back(), "attribute 'count': expected 0 to {}, got {}", shape.back(), count);
    shape.back() = count;
  }
  return {{DType::Int64, shape}};
}

Vars top_k(const Inputs& x, const Call& call) {
  const int64_t axis = call.integer("axis");
  const Var rows = move_axis(x[0], axis, -1);
  const Var places = invoke("argsort", {rows}, {{"count", call.get("k")}, {"descending", call.get("largest")}});
  return {move_axis(invoke("take_along_axis", {rows, places}, {{"axis", -1}}), -1, axis), move_axis(places, -1, axis)};
}

}  // namespace

void declare_sorting(Registry& ops) {
  ops.declare("argsort",
              "The places that would sort each row along the last axis, or the first count of them. Equal elements "
              "keep their order, and NaN is the largest.")
      .not_in_nd4j()
      .inputs({"x"})
      .attributes({attr::flag("descending"), attr::integer("count").optional()})
      .kernel({.infer = ranking_type,
               .run =
                   [](const Operands& on, const Call& call) {
                     helpers::rank_rows(on.device, on.inputs[0], call.flag("descending"), on.outputs[0]);
                   }})
      .sample({SampleInput{{3, 37}}})
      .sample({SampleInput{{2, 3, 12}}}, {{"descending", true}, {"count", 5}});

  ops.declare("top_k", "The k largest or smallest elements along an axis, in order, and their places.")
      .inputs({"x"})
      .attributes({attr::integer("k", 1).iarg(0).or_input(1), attr::integer("axis", -1), attr::flag("largest", true)})
      .composite(top_k)
      .sample({SampleInput{{3, 12, 5}}}, {{"k", 4}, {"axis", 1}});
}

}  // namespace ndg::core
